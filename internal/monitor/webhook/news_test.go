package webhook

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestACrashOfSixAgentsIsOneMessage(t *testing.T) {
	onFakeTime(t, func(s scene) {
		agents := []string{"main", "a", "b", "c", "d", "e"}
		gateway := s.Writer(agents)
		s.OK(gateway.Beat(s.Ctx))
		s.Up("ops")
		s.Add(taskIDs(len(agents))...)
		for _, agent := range agents {
			s.Claim(agent, heartbeat.WithInstance(gateway.Instance()))
		}
		monitor := fleettest.Must(failover.NewMonitor(s.DB, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)}))
		s.run(s.sender(Options{}).Run)
		settle()

		s.OK(gateway.ReportExit(s.Ctx, heartbeat.Exit{Detail: "was killed"}))
		elapse(1500 * time.Millisecond)
		fleettest.Must(monitor.Pass(s.Ctx))
		settle()

		accepted, _ := s.take()
		require.Len(t, accepted, 1)
		got := accepted[0]
		assert.Regexp(t, `^AGENT_DEAD: \w+, \w+, \w+ and 3 more; TASK_ORPHAN: t\d, t\d, t\d and 3 more; FAILOVER: main$`,
			got.Data.Summary)
		assert.Equal(t, []any{"lubdub.alert", fleet.Critical, "lubdub status", 13},
			[]any{got.Type, got.Data.Severity, got.Data.Next, len(got.Data.Events)})
	})
}

func TestAReceiverThatSawAProblemOpenSeesItResolveThoughMuted(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{}).Run)
		s.raise("a", fleet.Critical)
		settle()
		assert.Equal(t, []string{"opened a critical"}, s.heard())

		fleettest.Must(s.Op.Mute(s.Ctx, failover.All, time.Hour))
		s.act("t")
		s.raise("b", fleet.Critical)
		s.resolve("b")
		s.resolve("a")
		settle()
		accepted, _ := s.take()
		require.Equal(t, []string{"resolved a critical"}, eventsOf(accepted))
		assert.Equal(t, "lubdub.resolved", accepted[0].Type)
	})
}

func TestWhatIsStillOpenIsSentWhenItsMuteEnds(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{}).Run)
		s.raise("worse", fleet.Warning)
		settle()
		for _, subject := range []string{"worse", "new"} {
			fleettest.Must(s.Op.Mute(s.Ctx, subject, time.Minute))
			s.raise(subject, fleet.Critical)
		}
		s.raise("other", fleet.Warning)
		elapse(59 * time.Second)
		assert.Equal(t, []string{"opened worse warning", "opened other warning"}, s.heard())
		settle()
		assert.Equal(t, []string{"opened new critical", "changed worse critical"}, s.heard())
		elapse(time.Minute)
		assert.Empty(t, s.heard())
	})
}

func TestTheFilterPassesBothEndsOfAProblemOrNeither(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{Severity: fleet.Critical}).Run)
		s.raise("mild", fleet.Warning)
		s.resolve("mild")
		for _, severity := range []fleet.Severity{fleet.Warning, fleet.Critical, fleet.Info} {
			s.raise("a", severity)
		}
		s.resolve("a")
		settle()
		assert.Equal(t, []string{"opened a critical", "changed a info", "resolved a info"}, s.heard())
	})
}

func TestAProblemWhoseEndWasPrunedStillResolves(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{}).Run)
		s.raise("a/b", fleet.Warning)
		settle()
		s.onProblem("a/b", func(tx *records.Tx, p *records.Problem) { tx.Delete(p) })
		settle()
		assert.Equal(t, []string{"opened a/b warning", "resolved a/b warning"}, s.heard())
	})
}

func TestAnIdleSenderWritesNothing(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.raise("mild", fleet.Info)
		s.raise("a", fleet.Critical)
		s.run(s.sender(Options{}).Run)
		settle()
		s.Store.OnNextWrite(func(func() error) error {
			t.Error("it wrote")
			return nil
		})
		elapse(time.Minute)
		assert.Equal(t, []string{"opened a critical"}, s.heard())
	})
}
