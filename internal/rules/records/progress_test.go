package records_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// allowed returns how much longer the claim may be silent.
func (s *scene) allowed() time.Duration {
	return s.task().Work(s.read().Policy).AllowedUntil().Sub(s.now)
}

func TestWhatAReportLeavesOfAnAllowance(t *testing.T) {
	const standing, declared = 5 * time.Minute, time.Hour
	for name, row := range map[string]struct {
		standing time.Duration
		report   records.Report
		want     time.Duration
	}{
		"a sign of life keeps the declaration": {0, records.Report{Doing: "thinking"}, declared - time.Minute},
		"so does the same step":                {0, records.Report{Step: "one", Checkpoint: "page 1"}, declared - time.Minute},
		"a new step ends it":                   {0, records.Report{Step: "two"}, 0},
		"so does a new checkpoint":             {0, records.Report{Checkpoint: "page 2"}, 0},
		"the end of an earlier wait does not":  {0, records.Report{Waited: true}, declared - time.Minute},
		"a shorter one replaces it":            {0, records.Report{Expect: time.Second}, time.Second},
		"the standing one is renewed":          {standing, records.Report{Step: "two"}, standing},
		"and outlasts a shorter declaration":   {standing, records.Report{Expect: time.Second}, standing},
		"but not a longer":                     {standing, records.Report{}, declared - time.Minute},
		"a new standing one counts at once":    {standing, records.Report{Standing: 2 * declared}, 2 * declared},
	} {
		s := claimed(t, row.standing)
		s.progress(records.Report{Step: "one", Checkpoint: "page 1", Expect: declared})
		s.wait(time.Minute)
		s.progress(row.report)
		assert.Equal(t, row.want, s.allowed(), name)
	}
}

func TestOnlyAnAdvanceRestartsTheStepClock(t *testing.T) {
	for report, restarts := range map[records.Report]bool{
		{}: false, {Step: "one"}: false, {Doing: "thinking"}: false, {Expect: time.Hour}: false,
		{Step: "two"}: true, {Checkpoint: "page 2"}: true, {Waited: true}: true,
	} {
		s := claimed(t, 0)
		s.progress(records.Report{Step: "one"})
		s.wait(time.Minute)
		s.progress(report)
		work := s.task().Work(s.read().Policy)
		assert.Equal(t, restarts, work.StepAt.Equal(s.now), "%+v", report)
		assert.WithinDuration(t, s.now, work.AliveAt, 0, "%+v", report)
		assert.WithinDuration(t, s.now, s.agent().Functional, 0, "%+v", report)
	}
}

func (s *scene) verdict() activity.Verdict {
	p := s.read().Policy
	return s.task().Work(p).Judge(activity.At(s.now), p, p.Agent(s.task().ClaimedBy))
}

func TestAWaitLastsAsLongAsItsWaiter(t *testing.T) {
	for name, renew := range map[string]func(*scene){
		"the owner": func(s *scene) { s.progress(records.Report{WaitingFor: "task part"}) },
		"a turn":    func(s *scene) { s.update(func(tx *records.Tx) { tx.Serve(s.task(), activity.Work{Waiting: true}) }) },
	} {
		s := claimed(t, 0)
		waiting := func() bool { return s.task().Work(s.read().Policy).Waiting }
		for range 200 {
			renew(s)
			s.wait(time.Minute)
		}
		assert.Equal(t, []any{false, ""}, []any{s.verdict().Overdue, s.verdict().End}, name)
		s.progress(records.Report{Step: "beside the wait", Expect: time.Second})
		assert.True(t, waiting(), "%s: no other report ends it", name)

		s.wait(16 * time.Minute)
		assert.Contains(t, s.verdict().End, "has been silent", "%s has frozen", name)
		s.progress(records.Report{})
		assert.False(t, waiting(), "%s is gone, and the work goes on", name)
	}
}

func TestTheEndOfAWaitIsAStep(t *testing.T) {
	s := claimed(t, 0)
	s.progress(records.Report{WaitingFor: "task part"})
	s.progress(records.Report{Doing: "busy"})
	assert.Equal(t, "waiting for task part", s.task().Does(s.read().Policy))
	s.wait(time.Minute)
	s.progress(records.Report{Waited: true})
	work := s.task().Work(s.read().Policy)
	assert.Equal(t, []bool{false, true}, []bool{work.Waiting, work.StepAt.Equal(s.now)})
}

func TestWhatEarlierReleasesStoredOfAllowancesAndWaits(t *testing.T) {
	store := func(s *scene, seconds float64) {
		s.update(func(tx *records.Tx) {
			task := s.task()
			task.LegacyExpectFrom, task.LegacyExpectSeconds = s.now, seconds
			task.DeclaredAt, task.DeclaredSeconds = s.now, seconds
			tx.Save(task)
		})
	}
	s := claimed(t, 0)
	store(s, 3600)
	assert.Equal(t, time.Hour, s.allowed())
	s.progress(records.Report{Step: "next"})
	assert.Zero(t, s.allowed())

	store(s, 10*365*24*3600)
	assert.True(t, s.task().Work(s.read().Policy).Waiting)
	s.wait(16 * time.Minute)
	assert.Contains(t, s.verdict().End, "has been silent", "its waiter went with that release")
}

func TestATurnLendsItsClaimItsAllowanceButTakesNoneAway(t *testing.T) {
	s := claimed(t, 0)
	serve := func(work activity.Work) { s.update(func(tx *records.Tx) { tx.Serve(s.task(), work) }) }
	s.progress(records.Report{Expect: 10 * time.Minute})
	s.wait(time.Minute)
	serve(activity.Work{AliveAt: s.now, AllowedFrom: s.now, Allowance: 30 * time.Minute})
	assert.Equal(t, 30*time.Minute, s.allowed())
	serve(activity.Work{AliveAt: s.now, Waiting: true})
	assert.True(t, s.task().Work(s.read().Policy).Waiting)

	serve(activity.Work{AliveAt: s.now.Add(-time.Minute)})
	assert.Equal(t, 9*time.Minute, s.allowed(), "the owner's own declaration stands")
	assert.WithinDuration(t, s.now, s.task().ActiveAt, 0, "a late write takes back no sign of life")
}
