package turns

import (
	"cmp"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/proc/ps"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// admit checks a batch, and returns a copy with its defaults filled in and its secrets masked.
// mended is the first mistake of one that asks for mending.
func (m *Manager) admit(batch activity.Batch) (_ activity.Batch, mended string, _ error) {
	if err := batch.Check(); err != nil {
		return batch, "", err
	}
	binding := m.Binding()
	for _, agent := range batch.Listening {
		if err := binding.Check(agent); err != nil {
			return batch, "", err
		}
	}
	admitted := make([]activity.Report, 0, len(batch.Reports))
	for i, r := range batch.Reports {
		if r.Agent == "" && len(binding.Agents) != 1 {
			return batch, "", errs.Invalidf("reports[%d] names no agent, and this sidecar has %d", i, len(binding.Agents))
		}
		r.Agent = cmp.Or(r.Agent, binding.Agents[0])
		if err := cmp.Or(check(r), binding.Check(r.Agent)); err != nil {
			if !batch.Mend {
				return batch, "", errs.Errorf("reports[%d]: %w", i, err)
			}
			if r, mended = r.Mended(), cmp.Or(mended, errs.Text(err)); r.Check() != nil || !binding.Has(r.Agent) {
				continue
			}
		}
		classify(&r, time.Now())
		r.Error, r.Tool, r.For = m.masker.Mask(r.Error), m.masker.Mask(r.Tool), m.masker.Mask(r.For)
		admitted = append(admitted, r)
	}
	batch.Reports = admitted
	return batch, mended, nil
}

// check refuses a report that no Manager would take.
func check(r activity.Report) error {
	if err := r.Check(); err != nil || r.Event != activity.EventRefused || r.Reason == "" {
		return err
	}
	return records.Cause{Reason: human.Tidy(fleet.Reason(r.Reason))}.Check()
}

// classify leaves a report with the reason of a cooldown if it tells of a vendor's refusal, and otherwise with none.
func classify(r *activity.Report, now time.Time) {
	reason := human.Tidy(fleet.Reason(r.Reason))
	switch {
	case r.Event != activity.EventRefused && r.Event != activity.EventEnd:
	case reason != "" && records.Cause{Reason: reason}.Check() == nil:
	case r.Event == activity.EventRefused && r.Status == 0 && r.Error == "":
		reason = fleet.ReasonRateLimit
	default:
		found := refusal.Of(r.Status, r.Error, now)
		reason, r.RetryAfterSeconds = found.Reason, cmp.Or(r.RetryAfterSeconds, found.RetryAfter.Seconds())
	}
	r.Reason = string(reason)
}

// watch ends a process's turns when it ends. The caller holds the lock.
// A pid that cannot be seen from here proves nothing: it may be another container's.
func (m *Manager) watch(pid int) {
	if pid == 0 || pid == os.Getpid() || m.watched[pid] || len(m.watched) >= activity.MaxTurns {
		return
	}
	process, err := ps.Watch(pid)
	if err != nil {
		return
	}
	m.watched[pid] = true
	go func() {
		if process.Wait(m.living) != nil {
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watched, pid)
		m.tracker.EndProcess(m.now(), pid)
		timing.Wake(m.reported)
	}()
}
