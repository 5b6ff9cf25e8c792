package failover

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

func loadForPass(ctx context.Context, store storeio.Store, s *plan.Snapshot) (err error) {
	if s.View, err = store.Read(ctx, s.Parts()...); err != nil {
		return err
	}
	if ids := s.ClosedInstances(); len(ids) > 0 {
		var closed []records.Instance
		_, err = store.Read(ctx, records.Some(&closed, driver.Select{Keys: ids}))
		s.Instances = append(s.Instances, closed...)
	}
	return err
}

// loadUnfiled adds other programs' waiting tasks, for a caller that may not adopt them. It scans every pending task.
func loadUnfiled(ctx context.Context, store storeio.Store, s *health.Snapshot) error {
	var unfiled, due []records.Task
	_, err := store.Read(ctx, records.UnfiledTasks(&unfiled, 0), records.DueTasks(&due))
	s.Heads = slices.Concat(s.Heads, unfiled, due)
	return err
}
