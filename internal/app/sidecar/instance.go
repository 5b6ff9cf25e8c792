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
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// instance is one run of what the sidecar vouches for. A wrapper that restarts its child has one after another.
type instance struct {
	*sidecar
	id       string
	host     *host.Host       // nil if the settings were refused
	listener *socket.Listener // nil if there is no socket
	lock     *succession.Lock // nil if there is no process, or no folder for it
	proxy    *proxy.Proxy     // nil without --proxy
	opened   chan struct{}    // closed once a child's host is set, or refused
}

// open prepares to beat for a process, or with a pid of 0 for none, and says so in the log.
func (i *instance) open(pid int) (err error) {
	if err := i.openStore(); err != nil {
		return err
	}
	machine, _ := os.Hostname()
	i.host, err = host.New(i.store, host.Options{
		Budget:   i.budget,
		Instance: i.id, Agents: i.agents(), Machine: machine, PID: pid, Release: i.release, Probe: i.probe, Log: i.log,
	})
	if err != nil {
		return err
	}
	i.host.Lock = i.lock
	i.latestWriter.Store(i.host.Writer)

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
	if i.host == nil {
		return nil
	}
	loops = append(loops, i.host.Run, i.serveSocket)
	if i.gateway != nil {
		loops = append(loops, i.followRoster)
	}
	return loops
}

// explain says whether an exit was asked for. It may wait a moment for the signal that shows it.
func explain(stopping context.Context, exit proc.Exit) records.Exit {
	asked := exit.Asked || proc.StopFollows(exit.Status, stopping.Done())
	return records.Exit{Planned: asked || exit.Status == 0, Unasked: !asked && exit.Status == 0, Detail: exit.String()}
}

func (i *instance) reportExit(exit records.Exit) {
	if i.host == nil {
		i.lock.Close(true)
		return
	}
	if exit.Final = i.mayEnd; i.mayEnd && i.host.Writer.Status().LastBeat.IsZero() {
		// No fleet file need name its agent, so a command that crashes at once would go untold.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = i.host.Writer.Beat(ctx) // the exit's report fails alike, and says why
	}
	if exit.Planned {
		i.host.Turns.WarnOfUnusedProxy()
	}
	err := i.host.Exit(context.Background(), exit)
	i.spent = i.spent.Plus(i.host.Turns.Spent())
	switch {
	case errors.Is(err, host.ErrNeverStored): // said already
	case err != nil:
		i.log.Warn("the process "+exit.Detail+", but that was not stored: its agents will age out instead",
			timing.ErrorAttrs(err)...)
	case i.mayEnd:
	case exit.Unasked:
		i.log.Info("the process " + exit.Detail)
	case exit.Planned:
		i.log.Info("the process " + exit.Detail + ", as planned")
	default:
		i.log.Warn("the process " + exit.Detail + "; any tasks that it held are released")
	}
	if err == nil && i.watcher != nil { // it may be the only monitor, and the roles have to move
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if _, err := i.watcher.Pass(ctx); err != nil {
			i.log.Warn("the monitor's last pass failed", timing.ErrorAttrs(err)...)
		}
	}
}
