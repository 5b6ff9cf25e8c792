package memstore_test

import (
	"testing"

	"github.com/lubdub-go/lubdub/internal/memstore"
	"github.com/lubdub-go/lubdub/internal/seam"
	"github.com/lubdub-go/lubdub/internal/seam/seamtest"
)

func TestConformance(t *testing.T) {
	seamtest.Run(t, func(*testing.T) func() seam.Store {
		store := memstore.New()
		return func() seam.Store { return store }
	})
}
