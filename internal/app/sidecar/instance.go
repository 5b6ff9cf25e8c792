package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// instance is one run of what the sidecar vouches for. A wrapper that restarts its child has one after another.
type instance struct {
	*sidecar
	id       string
	writer   *heartbeat.Writer // nil if the settings were refused
	keeper   *turns.Keeper     // the same
	listener *socket.Listener  // nil if there is no socket
	lock     *succession.Lock  // nil if there is no process, or no folder for it
}

// open prepares to beat for a process, or with a pid of 0 for none, and says so in the log.
func (i *instance) open(pid int) (err error) {
	if err := i.openStore(); err != nil {
		return err
	}
	host, _ := os.Hostname()
	i.writer, err = heartbeat.NewWriter(i.store, i.agents(), heartbeat.WithLogger(i.log), heartbeat.WithInstance(i.id),
		heartbeat.WithProcess(host, pid), heartbeat.WithRelease(i.release), heartbeat.WithProbe(i.probe))
	if err != nil {
		return err
	}
	i.latestWriter.Store(i.writer)
	i.keeper = turns.New(storeio.From(i.store), i.id, i.writer.Agents(), i.log)

	var watching []string
	if pid != 0 {
		watching = append(watching, fmt.Sprint("process ", pid))
	}
	if i.probe != nil {
		watching = append(watching, i.probeLabel())
	}
	if len(watching) == 0 {
		watching = []string{"nothing, so it vouches only for itself"}
	}
	i.log.Info("heartbeat-writer started", "store", i.store.String(), "agents", i.rosterLabel(),
		"watching", strings.Join(watching, " and "), "instance", i.id)
	return nil
}

// loops returns what runs for as long as the instance does.
func (i *instance) loops() (loops []service) {
	if i.writer == nil {
		return nil
	}
	loops = append(loops, i.beat, i.keepTurns)
	if i.gateway != nil {
		loops = append(loops, i.followRoster)
	}
	return loops
}

// explain says whether an exit was asked for. It may wait a moment for the signal that shows it.
func explain(stopping context.Context, exit proc.Exit) heartbeat.Exit {
	asked := exit.Asked || proc.StopFollows(exit.Status, stopping.Done())
	return heartbeat.Exit{Planned: asked || exit.Status == 0, Unasked: !asked && exit.Status == 0, Detail: exit.String()}
}

// reportExit tries for a short time only: whoever waits for this program is waiting to restart the agent.
func (i *instance) reportExit(exit heartbeat.Exit) {
	if i.writer == nil {
		i.lock.Close(true)
		return
	}
	if exit.Planned && !exit.Unasked {
		i.lock.Stopping() // for a successor, should the store not hear of it
	}
	patience := 5 * time.Second
	status := i.writer.Status()
	switch {
	case errors.Is(status.Err, fleet.ErrUnavailable), exit.Planned && status.LastBeat.IsZero():
		patience = 750 * time.Millisecond
	case exit.Planned:
		patience = 2 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	report := func() error { return i.writer.ReportExit(ctx, exit) }
	err := report()
	for tries := 1; tries < 3 && errors.Is(err, fleet.ErrUnavailable) && timing.Sleep(ctx, 100*time.Millisecond); tries++ {
		err = report()
	}
	i.lock.Close(err == nil)
	switch {
	case errors.Is(err, fleet.ErrMisconfigured) && status.LastBeat.IsZero() && status.Err != nil: // said already
	case err != nil:
		i.log.Warn("the process "+exit.Detail+", but that was not stored: its agents will age out instead",
			timing.ErrorAttrs(err)...)
	case exit.Unasked:
		i.log.Info("the process " + exit.Detail)
	case exit.Planned:
		i.log.Info("the process " + exit.Detail + ", as planned")
	default:
		i.log.Warn("the process " + exit.Detail + "; any tasks that it held are released")
	}
	if err == nil && i.watcher != nil { // it may be the only monitor, and the roles have to move
		if _, err := i.watcher.Pass(ctx); err != nil {
			i.log.Warn("the monitor's last pass failed", timing.ErrorAttrs(err)...)
		}
	}
}
