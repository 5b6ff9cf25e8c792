package driver

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/wake"
)

// Handle is an open store, the policy last read from it, and those who wait for it to change.
type Handle struct {
	store   Store
	policy  atomic.Pointer[VersionedPolicy]
	watcher wake.Watcher
	shared  sync.Map // by type
}

// Sealed holds a Handle out of sight. Embedded in a public type, it gives that no field and no method that a user can see.
type Sealed struct{ handle Handle }

func (s *Sealed) unseal() *Handle { return &s.handle }

// Container is a type that embeds Sealed.
type Container interface{ unseal() *Handle }

// HandleOf returns the Handle that is sealed in a value.
func HandleOf(container Container) *Handle { return container.unseal() }

// Seal puts a store into a new container, and returns that.
func Seal[H Container](container H, store Store) H {
	container.unseal().store = store
	return container
}

// Shared returns the one T that all users of a handle share.
func Shared[T any](h *Handle) *T {
	value, _ := h.shared.LoadOrStore(reflect.TypeFor[T](), new(T))
	return value.(*T)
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

// Store returns the wrapped store.
func (h *Handle) Store() Store { return h.store }

// Watcher returns the one watcher that all callers share.
func (h *Handle) Watcher() *wake.Watcher { return &h.watcher }

// Policy returns the policy last read, or nil before the first read.
func (h *Handle) Policy() *VersionedPolicy { return h.policy.Load() }

// Remember keeps a policy, so that it is parsed once for each version.
func (h *Handle) Remember(p *VersionedPolicy) { h.policy.Store(p) }
