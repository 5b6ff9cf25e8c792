// Package demo shows crashes, hangs, loops and a runaway being ended, with real processes, and narrates from the event log.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// fleetFile has the real rules, with seconds where production has minutes.
const fleetFile = `
policy:
  beat_interval: 500ms
  infra_threshold: 10s
  functional_threshold: 2s
  breaker_pause: 500ms
  stuck_warn: 3s
  %s
  model_expect: 1s
  failback_after: 1s
  max_attempts: 10
  budget: {turn: $5}
  prices: {opus: {input: 5, output: 25}}
agents:
  main: {standby: [ops]}
  writer: {standby: [ops]}
  ops: {standby: []}
`

// The line of fleetFile that says what lubdub ends. A scene has no shorter limit than it needs, since the machine may be slow,
// and ends nothing until it has shown its warning, since a slow monitor could miss the second between that and the abort.
const (
	endHangs   = "stuck_dead: 4s"
	endLoops   = "loop_abort: 30"
	endNothing = "loop_abort: never"
)

const turnBudget = 5 // dollars, as in fleetFile

const standby = "ops"

func agents() []string { return []string{"main", "writer", standby} }

// Options configures Run.
type Options struct {
	Narration io.Writer
	Neo4j     bool
	// Serve, if not nil, is given the store and runs until its context ends. It
	// returns the monitor's AfterPass. The demo then stays up until it is interrupted.
	Serve func(ctx context.Context, db *fleet.DB) (afterPass func(failover.PassReport, error), url string, err error)
}

// Result is the demo's final count.
type Result struct {
	Tasks []fleet.Task `json:"tasks"`
	// Completions counts, by task, the completions that workers were told had been accepted.
	Completions map[string]int `json:"completions"`
}

// Run plays the demo and cleans up after itself, also when ctx ends.
func Run(ctx context.Context, options Options) (result Result, err error) {
	stage, err := newStage(ctx, options.Neo4j)
	if err != nil {
		return result, err
	}
	d := newDirector(stage, options.Narration)
	running, stop := context.WithCancel(ctx)
	defer func() {
		stop()
		d.background.Wait()
		if ctx.Err() != nil && result.Tasks == nil {
			err = errors.New("the demo was interrupted, and has cleaned up")
		}
		err = errors.Join(err, stage.strike(context.WithoutCancel(ctx)))
	}()

	d.heading("Three workers, each behind a sidecar, on " + stage.db.String())
	if d.apply(ctx, endHangs); d.failure != nil {
		return result, d.failure
	}
	monitoring := failover.MonitorOptions{Interval: 250 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
	url := ""
	if options.Serve != nil {
		if monitoring.AfterPass, url, err = options.Serve(running, stage.db); err != nil {
			return result, err
		}
		d.say("demo", "the dashboard is at %s", url)
	}
	monitor, err := failover.NewMonitor(stage.db, monitoring)
	if err != nil {
		return result, err
	}
	d.background.Go(func() { _ = monitor.Run(running) }) // the store has just worked

	if result, err = d.play(running); err == nil && url != "" {
		d.heading("The fleet stays up at " + url + " until you press Ctrl-C.")
		for d.narrateFor(ctx, time.Second) {
		}
	}
	return result, err
}

func (d *director) play(ctx context.Context) (Result, error) {
	for _, name := range agents() {
		d.start(ctx, name)
	}
	d.until(ctx, "all three to be healthy", func() bool { return d.allServeThemselves(ctx) })
	d.say("check", "ok: all three are healthy")

	d.heading("1. A crash")
	d.give(ctx, "demo-plan", "main")
	d.give(ctx, "demo-review", "main")
	d.until(ctx, "main to be half way", func() bool { return d.halfDone(ctx, "demo-plan") })
	d.kill("main", "kill -9 main, half way through demo-plan")
	d.until(ctx, "ops to finish main's tasks", func() bool {
		return d.completions["demo-plan"] > 0 && d.completions["demo-review"] > 0
	})
	d.say("demo", "start main again")
	d.start(ctx, "main")
	d.until(ctx, "main to get its role back", func() bool { return d.allServeThemselves(ctx) })

	d.heading("2. A hung process")
	d.give(ctx, "demo-draft", "writer")
	d.until(ctx, "writer to be half way", func() bool { return d.halfDone(ctx, "demo-draft") })
	hung := d.pids["writer"]
	d.say("demo", "writer hangs; its process lives, so its sidecar goes on beating")
	d.until(ctx, "writer to be restarted", func() bool { return d.completions["demo-draft"] > 0 && d.pids["writer"] != hung })
	d.until(ctx, "writer to get its role back", func() bool { return d.allServeThemselves(ctx) })

	d.playChats(ctx)
	return d.count(ctx)
}

func (d *director) playChats(ctx context.Context) {
	d.heading("3. A hung call")
	d.apply(ctx, endNothing)
	d.beginChat(hungChat, "ops calls a model that never answers")
	d.untilTold(ctx, fleet.CodeTurnStuck)
	d.apply(ctx, endHangs)
	d.endChat(ctx, fleet.CodeTurnAborted)

	d.heading("4. A nudge")
	d.apply(ctx, endNothing)
	d.beginChat(nudgedChat, "ops runs the same failing test again and again")
	d.endChat(ctx, fleet.CodeTurnNudged)

	d.heading("5. A loop that drifts")
	d.beginChat(loopingChat, `ops ignores its nudges, and gets "1 failed in 0.31s", "1 failed in 0.32s", ...`)
	d.untilTold(ctx, fleet.CodeTurnLooping)
	d.apply(ctx, endLoops)
	d.endChat(ctx, fleet.CodeTurnAborted)

	d.heading("6. A runaway")
	d.beginChat(runawayChat, "ops searches page after page; each call is new, so it is no loop")
	d.endChat(ctx, fleet.CodeTurnAborted)
	var spent fleet.Spending
	d.until(ctx, "the store to have the cost", func() bool {
		spent, _ = d.operator.Spending(ctx, time.Hour) // the next round reads it
		return spent.CostUSD >= turnBudget
	})
	d.say("store", "the runaway cost %s, for %s", spend.Dollars(spent.CostUSD), spend.Tokens(spent.Tokens))
}

func (d *director) apply(ctx context.Context, ending string) {
	if d.failure == nil {
		_, d.failure = d.operator.Apply(ctx, fmt.Appendf(nil, fleetFile, ending))
	}
}

func (d *director) give(ctx context.Context, id, agent string) {
	if d.failure == nil {
		d.say("demo", "queue %s for %s", id, agent)
		request := delegation.Request{ID: id, To: agent, Description: "a task of six steps"}
		_, d.failure = delegation.Enqueue(ctx, d.stage.db, request)
	}
}

func (d *director) halfDone(ctx context.Context, id string) bool {
	task, err := d.operator.Task(ctx, id)
	return err == nil && stepsDone(task.Checkpoint) >= halfWay
}

func (d *director) allServeThemselves(ctx context.Context) bool {
	report, err := failover.Check(ctx, d.stage.db, failover.CheckOptions{})
	return err == nil && report.Status == failover.StatusOK && len(report.Problems) == 0 &&
		!slices.ContainsFunc(report.Agents, func(a failover.AgentReport) bool {
			return a.ServedBy != a.Name || a.FunctionalAgeSeconds == nil
		})
}

// count compares what the store holds with what the workers were told.
func (d *director) count(ctx context.Context) (Result, error) {
	tasks, err := d.operator.Tasks(ctx, failover.TaskFilter{})
	if err := cmp.Or(d.failure, err); err != nil {
		return Result{}, err
	}
	d.heading("7. The count")
	for _, task := range tasks {
		accepted := d.completions[task.ID]
		d.say("store", "%-11s  %s by %s; %s accepted", task.ID, task.Status, task.ClaimedBy, human.Count(accepted, "completion"))
		if accepted != 1 || task.Status != fleet.Completed {
			return Result{}, fmt.Errorf("task %s is %s, with %s accepted",
				task.ID, task.Status, human.Count(accepted, "completion"))
		}
	}
	d.heading(fmt.Sprintf("All %d tasks completed, each exactly once.", len(tasks)))
	return Result{Tasks: tasks, Completions: d.completions}, nil
}
