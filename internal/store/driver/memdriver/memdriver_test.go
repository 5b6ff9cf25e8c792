package memdriver_test

import (
	"testing"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/drivertest"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, func(*testing.T) func() driver.Store {
		store := memdriver.New()
		return func() driver.Store { return store }
	})
}
