package succession

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// Writer is the successor's own heartbeat.Writer.
type Writer interface {
	Run(ctx context.Context) error
	Beat(ctx context.Context) error
}

// Run closes the instances that are gone, and then runs the successor's writer. For one infra threshold it
// looks again now and then, because a predecessor's processes may still be in their grace.
// It closes none until settle says that the store has what was left in their Journal about their tasks.
func Run(ctx context.Context, store storeio.Store, writer Writer, settle func(context.Context) bool, log *slog.Logger) error {
	folder, err := Folder()
	if err != nil { // whoever wanted a lock there has said so
		return writer.Run(ctx)
	}
	s := successor{store: store, folder: folder, settle: settle, log: log}
	if _, settled := s.look(ctx); !settled {
		defer timing.Go(ctx, func(ctx context.Context) { s.keepLooking(ctx, writer) })()
	}
	return writer.Run(ctx)
}

type successor struct {
	store  storeio.Store
	folder string
	settle func(context.Context) bool
	log    *slog.Logger
	living int // at the last look
}

func (s *successor) keepLooking(ctx context.Context, writer Writer) {
	for waited := time.Duration(0); waited < s.store.Policy().InfraThreshold; {
		pause := pauseAfter(waited, s.living)
		if !timing.Sleep(ctx, pause) {
			return
		}
		waited += pause
		closed, settled := s.look(ctx)
		if closed {
			_ = writer.Beat(ctx) // so that the exit is not the last word on the agents; Run reports failures
		}
		if settled {
			return
		}
	}
}

// pauseAfter grows with the instances that a look examines, or a crowd that starts at once would do little but examine itself.
func pauseAfter(waited time.Duration, living int) time.Duration {
	const firstPause, growth, few = 200 * time.Millisecond, 4, 6
	return (firstPause + waited/growth) * time.Duration(max(living/few, 1))
}

// look closes what is gone now. It is settled if the store has heard of all that, and no other instance lives here.
func (s *successor) look(ctx context.Context) (closed, settled bool) {
	gone, living := find(s.folder)
	s.living = living
	if len(gone) == 0 {
		return false, living <= 1
	}
	ids := make([]string, len(gone))
	for i, g := range gone {
		ids[i] = g.id
	}
	var stored []records.Instance
	if _, err := s.store.Read(ctx, records.Some(&stored, driver.Select{Keys: records.Keys(ids)})); err != nil {
		return false, false
	}
	known := map[string]records.Instance{}
	for _, instance := range stored {
		known[instance.ID] = instance
	}
	for _, g := range gone {
		instance, found := known[g.id]
		if !found {
			g.forgetIfOld()
			continue
		}
		if instance.Open {
			if !s.settle(ctx) || Close(ctx, s.store, instance, g.asked) != nil {
				return closed, false
			}
			closed = true
			s.log.Warn(instance.Label()+" ended with no report; any tasks that it held are released", "predecessor", instance.ID)
		}
		_ = os.Remove(g.path)
	}
	return closed, living <= 1
}

// Close stores the exit of an instance that is known to be gone, and releases its tasks.
// asked means that it had been told to stop.
func Close(ctx context.Context, store storeio.Store, gone records.Instance, asked bool) error {
	exit := records.Exit{Detail: "was killed, as its successor found"}
	if asked {
		exit = records.Exit{Planned: true, Detail: "ended after it was asked to stop, as its successor found"}
	}
	var (
		instance records.Instance
		held     []records.Task
		agents   []records.Agent
		watch    records.Watch
	)
	return store.Update(ctx, func(tx *records.Tx) error {
		if instance.Exists() {
			tx.Exit(&instance, exit, agents, held, &watch)
		}
		return nil
	},
		records.One(&instance, gone.ID),
		records.HeldTasks(&held, driver.Is(records.InstanceProp, gone.ID)),
		records.Some(&agents, driver.Select{Keys: gone.Agents}),
		records.One(&watch, records.WatchKey))
}
