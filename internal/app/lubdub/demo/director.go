package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// director runs the workers and tells what happens. After a failure, its steps do nothing.
type director struct {
	stage      *stage
	operator   *failover.Operator
	out        io.Writer
	began      time.Time
	background sync.WaitGroup
	failure    error

	remarks     chan remark
	nextEvent   int64
	told        map[fleet.Code]bool
	pids        map[string]int
	orders      map[string]io.Writer
	chatEnd     string // how the current chat has ended, if it has
	completions map[string]int
}

func newDirector(s *stage, out io.Writer) *director {
	return &director{
		stage: s, operator: failover.NewOperator(s.db), out: out, began: time.Now(),
		remarks: make(chan remark, 256), nextEvent: 1, pids: map[string]int{}, completions: map[string]int{},
		orders: map[string]io.Writer{}, told: map[fleet.Code]bool{},
	}
}

func (d *director) heading(text string) {
	if d.failure == nil {
		_, _ = io.WriteString(d.out, "\n"+render.Linef("%s", text))
	}
}

func (d *director) say(who, format string, args ...any) {
	if d.failure == nil {
		line := render.Linef("%5.1fs  %-7s %s", time.Since(d.began).Seconds(), who, fmt.Sprintf(format, args...))
		_, _ = io.WriteString(d.out, line)
	}
}

// start runs this program again as a sidecar, which runs it once more as a worker.
func (d *director) start(ctx context.Context, agent string) {
	if d.failure != nil {
		return
	}
	self, err := os.Executable()
	if d.failure = err; err != nil {
		return
	}
	cmd := proc.Command(ctx, []string{self, sidecarPart, "--agents", agent, "--restart-hung", "--", self, workerPart, agent})
	cmd.Env = d.stage.env
	d.orders[agent], err = cmd.StdinPipe()
	if d.failure = err; err != nil {
		return
	}
	remarks, speak := io.Pipe()
	cmd.Stdout = speak
	if d.failure = cmd.Start(); d.failure != nil {
		return
	}
	d.background.Go(func() { _ = speak.CloseWithError(cmd.Wait()) })
	d.background.Go(func() {
		for lines := bufio.NewScanner(remarks); lines.Scan(); {
			var r remark
			if json.Unmarshal(lines.Bytes(), &r) == nil {
				select {
				case d.remarks <- r:
				case <-ctx.Done():
				}
			}
		}
	})
}

// beginChat asks the standby for a turn. Nothing has been told of that turn yet.
func (d *director) beginChat(name, narration string) {
	if d.say("demo", "%s", narration); d.failure == nil {
		clear(d.told)
		d.chatEnd = ""
		_, d.failure = fmt.Fprintln(d.orders[standby], name)
	}
}

// untilTold narrates until the chat has caused an event.
func (d *director) untilTold(ctx context.Context, code fleet.Code) {
	d.until(ctx, string(code), func() bool { return d.told[code] })
}

// endChat narrates until the chat has caused an event, and has ended. A turn hears its sidecar before the store does,
// so its last words are kept until their cause has been told.
func (d *director) endChat(ctx context.Context, code fleet.Code) {
	d.untilTold(ctx, code)
	d.until(ctx, "ops to end its turn", func() bool { return d.chatEnd != "" && d.allServeThemselves(ctx) })
	d.say(standby, "%s", d.chatEnd)
}

func (d *director) kill(agent, narration string) {
	if d.say("demo", "%s", narration); d.failure != nil {
		return
	}
	if d.pids[agent] <= 0 { // 0 would signal this program's whole group
		d.failure = fmt.Errorf("the worker %s has not started", agent)
		return
	}
	d.failure = syscall.Kill(d.pids[agent], syscall.SIGKILL)
}

// until narrates until done.
func (d *director) until(ctx context.Context, what string, done func() bool) {
	const patience = 90 * time.Second
	for giveUp := time.Now().Add(patience); d.failure == nil; {
		reached := done()
		switch {
		case !d.narrateFor(ctx, 50*time.Millisecond):
			d.failure = ctx.Err()
		case reached:
			return
		case time.Now().After(giveUp):
			d.failure = errs.Errorf("the demo waited %s for %s", patience, what).
				WithHint("The machine or the store may be too slow for its short thresholds.")
		}
	}
}

// narrateFor waits, then tells of the events and the workers' remarks so far. It reports false once ctx has ended.
func (d *director) narrateFor(ctx context.Context, pause time.Duration) bool {
	if !timing.Sleep(ctx, pause) {
		return false
	}
	waiting := len(d.remarks) // the events that caused these are in the log by now

	events, _ := d.operator.Events(ctx, failover.EventFilter{From: d.nextEvent}) // the next round reads them
	for _, e := range events {
		d.nextEvent = e.Seq + 1
		if worthTelling(e) {
			d.told[e.Code] = true
			d.say("event", "%s %s %s: %s", e.Code, e.Change, e.Subject, aside.ReplaceAllString(e.Detail, ""))
		}
	}
	for range waiting {
		r := <-d.remarks
		d.pids[r.Agent] = r.PID
		if r.Completed != "" {
			d.completions[r.Completed]++
		}
		if r.ChatEnded {
			d.chatEnd = r.Text
		} else {
			d.say(r.Agent, "%s", r.Text)
		}
	}
	return true
}

// aside matches what an event says for an operator, beyond its finding, the ids of turns, and what the code says.
var aside = regexp.MustCompile(` \([^)]*\)|(\. |; |, because ).*| [a-z2-7]{16}\b|` +
	`^turn \w+ is \w+: (it has been looping for \S+ )?|^its turn \w+ is looping for \S+ `)

// worthTelling leaves out the events that only tidy up after another.
func worthTelling(e fleet.Event) bool {
	tidying := e.Change == fleet.Resolved || e.Code == fleet.CodeOperator || e.Code == fleet.CodeAgentStuck
	return !tidying || e.Code == fleet.CodeFailover
}
