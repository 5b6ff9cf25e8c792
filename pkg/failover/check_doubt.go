package failover

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// doubt withdraws what a report holds against agents by a clock alone, if the store can be the cause of their silence.
// Unless something else is critical, it then returns an error too: the check cannot tell.
func doubt(ctx context.Context, store storeio.Store, s *health.Snapshot, o CheckOptions, report Report) (Report, error) {
	if report.Status == StatusOK {
		return report, nil
	}
	doubting := func(why string) Report {
		clock := s.Clock()
		clock.Doubt = why
		excused, _ := reportOn(s, clock, o)
		return excused
	}
	var silent []string
	for i, excused := range doubting("the store may be at fault").Agents {
		if was := report.Agents[i]; was.Severity != fleet.OK && (was.State != excused.State || was.Severity != excused.Severity) {
			silent = append(silent, was.Name)
		}
	}
	if len(silent) == 0 {
		return report, nil
	}
	d, err := store.Doubt(ctx, s.View, silent)
	if err != nil {
		return Unable(err), err
	}
	if d.Why == "" {
		return report, nil
	}
	count := human.Count(len(silent), "agent")
	err = errs.New(fleet.ErrUnavailable, "cannot tell what the silence of %s means: %s", count, d.Why).WithHint("%s", d.Hint)
	report = doubting(d.Why)
	if slices.ContainsFunc(report.Agents, func(a AgentReport) bool { return a.Severity == fleet.Critical }) {
		report.Notes = append(report.Notes, err.Error())
		return report, nil
	}
	report.Status, report.Error = StatusUnknown, errs.Text(err)
	return report, err
}
