package driver

import (
	"context"
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/wake"
)

// Handle is an open store, the policy last read from it, and those who wait for it to change.
type Handle struct {
	store   Store
	policy  atomic.Pointer[VersionedPolicy]
	watcher wake.Watcher
}

// Versioned is a store that can say, for far less than a Load, whether anything has been written.
type Versioned interface {
	// Version returns a number that differs after a write. It is only a hint.
	Version(ctx context.Context) (version int64, known bool)
}

// VersionedPolicy is a parsed policy with the version that it was stored under.
type VersionedPolicy struct {
	*policy.Policy
	Version string
}

// NewHandle wraps a store.
func NewHandle(store Store) *Handle { return &Handle{store: store} }

// Store returns the wrapped store.
func (h *Handle) Store() Store { return h.store }

// Watcher returns the one watcher that all callers share.
func (h *Handle) Watcher() *wake.Watcher { return &h.watcher }

// Policy returns the policy last read, or nil before the first read.
func (h *Handle) Policy() *VersionedPolicy { return h.policy.Load() }

// Remember keeps a policy, so that it is parsed once for each version.
func (h *Handle) Remember(p *VersionedPolicy) { h.policy.Store(p) }
