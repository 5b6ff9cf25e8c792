package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// served is a sidecar for six agents, and a client of its socket.
type served struct {
	*process
	client *socket.Client
	socket.Binding
	folder string
}

func (l *lab) serve(ctx context.Context, s site, prefix string) served {
	folder := must(os.MkdirTemp("", "bench"))
	path := filepath.Join(folder, "socket")
	agents := prefix + strings.Join(agentNames(6), ","+prefix)
	sidecar := served{
		process: start(l.program(s, "heartbeat-writer", "--agents", agents, "--socket", path)),
		client:  socket.NewClient(path), folder: folder,
	}
	eventually(func() (err error) {
		sidecar.Binding, err = sidecar.client.Binding(ctx)
		return err
	})
	return sidecar
}

func (s served) stop() {
	s.kill()
	check(os.RemoveAll(s.folder))
}

// nthReport is one of an endless series of short turns, six at a time.
func (s served) nthReport(n int) activity.Batch {
	story := []activity.Report{
		{Event: activity.EventStart}, {Event: activity.EventModel, Call: "m", Model: "opus"},
		{Event: activity.EventResult, Call: "m", Tokens: 900},
		{Event: activity.EventTool, Call: "t", Tool: "bash", Digest: "9f2c"},
		{Event: activity.EventResult, Call: "t", Digest: "77ab"}, {Event: activity.EventEnd},
	}
	step := n / len(s.Agents)
	report := story[step%len(story)]
	report.Agent, report.Turn = s.Agents[n%len(s.Agents)], fmt.Sprint(step/len(story))
	return activity.Batch{Reports: []activity.Report{report}}
}

func (l *lab) reports(ctx context.Context) []row {
	const watch, perSecond, mostWrites = 20 * time.Second, 1000, 5 // one at the start, and one every 5 s
	var took []time.Duration
	var writes []int
	for _, s := range l.sites() {
		sidecar := l.serve(ctx, s, "")
		// Each write of news leaves a new mark on the instance.
		marks := map[string]bool{"": true}
		stopLooking := timing.Go(ctx, func(looking context.Context) {
			for timing.Sleep(looking, 100*time.Millisecond) {
				var instance records.Instance
				must(storeio.From(s.db()).Read(ctx, records.One(&instance, sidecar.Instance)))
				marks[instance.Tallied] = true
			}
		})
		var samples []time.Duration
		for n, began := 0, time.Now(); time.Since(began) < watch; n++ {
			time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / perSecond)))
			batch, sent := sidecar.nthReport(n), time.Now()
			must(sidecar.client.Report(ctx, batch))
			samples = append(samples, time.Since(sent))
		}
		stopLooking()
		sidecar.stop()
		took, writes = append(took, median(samples)), append(writes, len(marks)-1)
	}
	return []row{
		{
			"A report over the socket", show(took[0]), show(took[1]),
			"", "under 1 ms", verdict(max(took[0], took[1]) < time.Millisecond, ""),
		},
		{
			"Writes in 20 s of 1,000 reports a second", count(writes[0]), count(writes[1]),
			"", "one every 5 s", verdict(max(writes[0], writes[1]) <= mostWrites, ""),
		},
	}
}

func (l *lab) listeners(ctx context.Context) []row {
	const settle, watch = 5 * time.Second, 2 * time.Minute // four beats
	type cost struct {
		resident int64
		percent  float64
	}
	costs := fromBoth(l, func(s site) cost {
		sidecar := l.serve(ctx, s, "listening-")
		defer sidecar.stop()
		defer timing.Go(ctx, func(ctx context.Context) {
			for {
				_, err := sidecar.client.Report(ctx, activity.Batch{Listening: sidecar.Agents, Open: []string{}, WaitSeconds: 20})
				if ctx.Err() != nil {
					return
				}
				check(err)
			}
		})()
		time.Sleep(settle)
		before := sidecar.cpu()
		var most int64
		for range watch / time.Second {
			time.Sleep(time.Second)
			most = max(most, sidecar.memory("VmRSS"))
		}
		return cost{most, 100 * ratio(sidecar.cpu()-before, watch)}
	})
	percent := func(i int) string { return fmt.Sprintf("%.3f%%", costs[i].percent) }
	return []row{
		{
			"Sidecar with six listening agents, resident memory", megabytes(costs[0].resident), megabytes(costs[1].resident),
			"", "under 14 MB on Neo4j", verdict(costs[0].resident < 14e6, ""),
		},
		{
			"Sidecar with six listening agents, CPU", percent(0), percent(1),
			"", "under 0.1%", verdict(max(costs[0].percent, costs[1].percent) < 0.1, ""),
		},
	}
}
