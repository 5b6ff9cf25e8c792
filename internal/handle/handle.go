// Package handle is what lies behind the opaque fleet.DB.
package handle

import (
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/seam"
)

// Handle is an open store and the policy last read from it.
type Handle struct {
	store  seam.Store
	policy atomic.Pointer[Policy]
}

// Policy is a parsed policy with the version that it was stored under.
type Policy struct {
	*policy.Policy
	Version string
}

// New wraps a store.
func New(store seam.Store) *Handle { return &Handle{store: store} }

// Store returns the wrapped store.
func (h *Handle) Store() seam.Store { return h.store }

// Policy returns the policy last read, or nil before the first read.
func (h *Handle) Policy() *Policy { return h.policy.Load() }

// Remember keeps a policy, so that it is parsed once for each version.
func (h *Handle) Remember(p *Policy) { h.policy.Store(p) }
