package driver

import (
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/policy"
)

// Handle is an open store and the policy last read from it.
type Handle struct {
	store  Store
	policy atomic.Pointer[VersionedPolicy]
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

// Policy returns the policy last read, or nil before the first read.
func (h *Handle) Policy() *VersionedPolicy { return h.policy.Load() }

// Remember keeps a policy, so that it is parsed once for each version.
func (h *Handle) Remember(p *VersionedPolicy) { h.policy.Store(p) }
