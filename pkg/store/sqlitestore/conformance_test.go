package sqlitestore_test

import (
	"testing"

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/internal/seam"
	"github.com/lubdub-go/lubdub/internal/seam/seamtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

func TestConformance(t *testing.T) {
	seamtest.Run(t, func(t *testing.T) func() seam.Store {
		empty := storetest.SQLite(t)
		return func() seam.Store { return records.Backend(empty.Open(t)) }
	})
}
