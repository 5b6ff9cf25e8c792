package webhook

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// flap opens and resolves a problem of the agent a.
func (s scene) flap(turns int) {
	for range turns {
		s.raise("a", fleet.Warning)
		settle()
		s.resolve("a")
		settle()
	}
}

func TestAProblemThatComesAndGoesIsOneStory(t *testing.T) {
	onFakeTime(t, func(s scene) {
		stop := s.run(s.sender(Options{}).Run)
		s.flap(3)
		stop()
		s.run(s.sender(Options{}).Run) // the story is in the store
		s.flap(40)
		assert.Equal(t, []string{"opened a warning", "resolved a warning", "opened a warning"}, s.heard())

		elapse(storyLength)
		accepted, _ := s.take()
		require.Equal(t, []string{"resolved a warning"}, eventsOf(accepted))
		assert.Contains(t, accepted[0].Data.Events[0].Detail, "it came 43 times")

		s.flap(1)
		assert.Equal(t, []string{"opened a warning", "resolved a warning"}, s.heard(), "a new story")
	})
}

func TestAStoryHidesNothingGraverAndNoLastingTrouble(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{}).Run)
		s.flap(3)
		s.take()
		s.raise("a", fleet.Critical)
		elapse(2 * storyLength)
		assert.Equal(t, []string{"changed a critical"}, s.heard())
		s.resolve("a")
		settle()
		assert.Equal(t, []string{"resolved a critical"}, s.heard())
	})
}

func TestACrashLoopThatDropsTasksIsFewMessages(t *testing.T) {
	onFakeTime(t, func(s scene) {
		monitor := fleettest.Must(failover.NewMonitor(s.DB, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)}))
		pass := func() {
			fleettest.Must(monitor.Pass(s.Ctx))
			settle()
		}
		s.run(s.sender(Options{}).Run)
		for _, id := range taskIDs(8) {
			process := s.Writer([]string{"a"}, heartbeat.WithInstance(id))
			s.OK(process.Beat(s.Ctx))
			s.Add(id)
			s.Claim("a", heartbeat.WithInstance(id))
			pass()
			s.OK(process.ReportExit(s.Ctx, heartbeat.Exit{Detail: "was killed"}))
			fleettest.Must(s.Op.ChangeTask(s.Ctx, failover.Cancel, id))
			pass()
			fleettest.Must(s.Op.ClearCooldowns(s.Ctx, "a", failover.All))
		}
		accepted, _ := s.take()
		assert.LessOrEqual(t, len(accepted), 3, eventsOf(accepted))
		elapse(storyLength + time.Minute)
		accepted, _ = s.take()
		require.NotEmpty(t, accepted)
		assert.Contains(t, string(accepted[0].body), "7 more for a")
	})
}
