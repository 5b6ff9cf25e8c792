package records_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestRelease(t *testing.T) {
	type result struct {
		status   fleet.TaskStatus
		attempts int
		delay    time.Duration
		solo     bool
		avoids   string
	}
	type ends []records.Ending
	errored, timedOut := records.Ending{Outcome: records.Errored}, records.Ending{Outcome: records.TimedOut}
	for name, row := range map[string]struct {
		ends ends
		want result
	}{
		"an error":      {ends{errored}, result{fleet.Pending, 1, time.Second, false, ""}},
		"its own delay": {ends{{Outcome: records.Errored, Delay: time.Hour}}, result{fleet.Pending, 1, time.Hour, false, ""}},
		"a free error":  {ends{{Outcome: records.Errored, Free: true}}, result{status: fleet.Pending}},
		"a hand-back":   {ends{{Outcome: records.Returned}}, result{status: fleet.Pending}},
		"a hang":        {ends{{Outcome: records.Hung}}, result{status: fleet.Pending, attempts: 1}},
		"a crash":       {ends{errored, {Outcome: records.Crashed}}, result{status: fleet.Pending, attempts: 2, solo: true}},
		"two errors":    {ends{errored, errored}, result{fleet.Pending, 2, 2 * time.Second, false, "i"}},
		"two timeouts":  {ends{timedOut, timedOut}, result{fleet.Pending, 2, 0, false, "i"}},
		"handed back":   {ends{errored, errored, {Outcome: records.Returned}}, result{fleet.Pending, 2, 0, false, "i"}},
		"the last":      {ends{errored, errored, errored}, result{status: fleet.Failed, attempts: 3}},
		"for good":      {ends{{Outcome: records.Errored, Permanent: true}}, result{status: fleet.Failed, attempts: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.add()
			var last *records.Tx
			for _, end := range row.ends {
				s.wait(time.Hour)
				s.update(func(tx *records.Tx) { tx.Refile(s.task()) })
				require.Equal(t, driver.Took, s.take(s.read(), 0))
				s.progress(records.Report{Checkpoint: "page 3"})
				last = s.update(func(tx *records.Tx) { tx.Release(s.task(), end) })
			}
			task := s.task()
			assert.Equal(t, row.want, result{task.Status, task.Attempts, max(task.ReadyAt.Sub(s.now), 0), task.Solo, task.Avoids})
			assert.Equal(t, "page 3", task.Checkpoint)
			assert.EqualValues(t, 2*len(row.ends), task.Token, "each claim and each release raises it")
			assert.Empty(t, task.ClaimID+task.Instance)
			assert.Equal(t, task.Status == fleet.Failed, len(last.Events) == 1, "only a failure for good is told of")
		})
	}
}

func TestAReleaseLosesToTheOwnersCompletion(t *testing.T) {
	s := claimed(t, 0)
	release := s.decide(func(tx *records.Tx) { tx.Release(s.task(), records.Ending{Outcome: records.Hung}) })
	require.NoError(t, s.store.Complete(s.ctx(), s.task(), "done", "", *s.agent()))
	assert.ErrorIs(t, s.store.Commit(s.ctx(), release), driver.ErrConflict)
	assert.True(t, s.task().CompletedWith(1, "done"))
}

func TestCancelFencesTheOwnerAndRetryStartsAfresh(t *testing.T) {
	s := claimed(t, 0)
	s.update(func(tx *records.Tx) { tx.Release(s.task(), records.Ending{Outcome: records.Hung}) })
	require.Equal(t, driver.Took, s.take(s.read(), 0))
	held := s.task()
	s.update(func(tx *records.Tx) { tx.Cancel(s.task()) })
	assert.ErrorIs(t, s.store.Progress(s.ctx(), held, records.Report{}), driver.ErrConflict)
	assert.Equal(t, driver.Empty, s.take(s.read(), 0))

	s.update(func(tx *records.Tx) { tx.Retry(s.task()) })
	assert.Zero(t, s.task().Attempts)
	assert.Equal(t, driver.Took, s.take(s.read(), 0))
}

func TestWhatAnExitCosts(t *testing.T) {
	const limit = 5 * time.Minute
	start, asked := newScene(t).now, records.Exit{Planned: true}
	for name, row := range map[string]struct {
		exit     records.Exit
		silence  time.Duration
		watch    records.Watch
		attempts int
		crashes  int64
	}{
		"a crash":               {attempts: 1, crashes: 1},
		"status 0, unasked":     {exit: records.Exit{Planned: true, Unasked: true}, attempts: 1},
		"a stop":                {exit: asked, silence: limit},
		"a stop of silent work": {exit: asked, silence: limit + time.Nanosecond, attempts: 1},
		"in an outage":          {exit: asked, silence: time.Hour, watch: records.Watch{PassedAt: start}},
		"long after a monitor's end": {
			exit: asked, silence: time.Hour, watch: records.Watch{PassedAt: start.Add(-time.Hour)}, attempts: 1,
		},
		"after an outage": {exit: asked, silence: time.Hour, watch: records.Watch{
			PassedAt: start.Add(time.Hour), Gaps: records.Gaps{{Start: start, End: start.Add(59 * time.Minute)}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := claimed(t, 0)
			s.wait(row.silence)
			want := append(slices.Repeat([]fleet.Code{fleet.CodeInstanceLost}, int(row.crashes)), fleet.CodeTaskOrphan)
			assert.Equal(t, want, codes(s.exit(row.exit, row.watch)))
			assert.True(t, s.exit(records.Exit{}, row.watch).Empty(), "a repeat changes nothing")
			assert.Equal(t, []any{fleet.Pending, row.attempts}, []any{s.task().Status, s.task().Attempts})
			assert.Equal(t, row.crashes, s.agent().Crashes)
		})
	}
}

func TestAnAbandonedRunEndsUnlessItIsPastItsTimeout(t *testing.T) {
	for after, want := range map[time.Duration]fleet.TaskStatus{time.Minute: fleet.Failed, time.Minute + 1: fleet.Frozen} {
		s := newScene(t)
		s.update(func(tx *records.Tx) {
			tx.StartRun(s.agent(), records.RunSpec{ID: "t", Project: "p", Instance: "i"}, nil)
		})
		s.wait(after)
		run := s.task()
		run.TimeoutSeconds = 60
		told := s.update(func(tx *records.Tx) { tx.AbandonRun(run, records.Ending{Outcome: records.Hung}, fleet.CodeTaskStuck) })
		assert.Equal(t, want, s.task().Status)
		assert.Len(t, told.Events, 1)
	}
}
