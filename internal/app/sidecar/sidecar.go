// Package sidecar is the heartbeat-writer program.
package sidecar

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Main runs the program and returns its exit status.
func Main(args []string, stdin, stdout, stderr *os.File) int {
	c, err := parse(args)
	if c.answer != "" {
		_, _ = fmt.Fprint(stdout, c.answer)
		return 0
	}
	s := sidecar{config: c}
	if logs := stdout; err == nil {
		if len(c.command) > 0 {
			logs = stderr // stdout is the child's
		}
		s.log, err = cli.NewLogger(logs, c.logFormat)
	}
	if err != nil {
		cli.PrintError(stderr, program, err)
		return 2
	}
	cli.Conceal(s.log)
	if len(c.command) > 0 {
		return s.wrap(stdin, stdout, stderr)
	}
	if err := s.standAlone(); err != nil {
		cli.PrintError(stderr, program, err)
		return 1
	}
	return 0
}

type sidecar struct {
	config
	log     *slog.Logger
	store   *fleet.DB
	writer  *heartbeat.Writer // nil if the settings were refused
	watcher *failover.Monitor // nil without --monitor
}

// open prepares to beat for a process, or with a pid of 0 for none, and writes the first line of the log.
func (s *sidecar) open(instance string, pid int) (err error) {
	if s.store, err = storeenv.Open(s.db); err != nil {
		return err
	}
	host, _ := os.Hostname()
	s.writer, err = heartbeat.NewWriter(s.store, s.agents(), heartbeat.WithLogger(s.log), heartbeat.WithInstance(instance),
		heartbeat.WithProcess(host, pid), heartbeat.WithRelease(s.release), heartbeat.WithProbe(s.probe))
	if err == nil && s.monitor {
		s.watcher, err = failover.NewMonitor(s.store, failover.MonitorOptions{Interval: time.Second, Logger: s.log})
	}
	if err != nil {
		return errors.Join(err, s.store.Close())
	}
	var watching []string
	if pid != 0 {
		watching = append(watching, fmt.Sprint("process ", pid))
	}
	if s.probe != nil {
		watching = append(watching, s.probeLabel())
	}
	if len(watching) == 0 {
		watching = []string{"nothing, so it vouches only for itself"}
	}
	s.log.Info("heartbeat-writer started", "store", s.store.String(), "agents", s.rosterLabel(),
		"watching", strings.Join(watching, " and "), "instance", instance)
	if s.monitor && cli.Getenv("LUBDUB_WEBHOOK")+cli.Getenv("LUBDUB_PING") != "" {
		s.log.Warn("this monitor sends no alerts and no pings", "next", "Run `lubdub monitor` for LUBDUB_WEBHOOK and LUBDUB_PING.")
	}
	return nil
}

// standAlone beats for a process that is not this one's child, or for none.
func (s *sidecar) standAlone() error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	watched, identity := (*proc.Watched)(nil), ""
	if s.watchPID != 0 {
		var err error
		if watched, err = proc.Watch(s.watchPID); err != nil {
			return err
		}
		identity = watched.Identity()
	}
	if err := s.open(s.steadyInstance(identity), s.watchPID); err != nil {
		return err
	}
	defer func() { _ = s.store.Close() }()
	if s.once {
		return s.writer.Beat(ctx)
	}

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	exited := errors.New("the watched process exited")
	if watched != nil {
		go func() {
			if watched.Wait(ctx) == nil {
				end(exited)
			}
		}()
	}
	var failure error
	var once sync.Once
	s.runAll(ctx, func(err error) bool {
		once.Do(func() { failure = err })
		end(err)
		return false
	})
	if errors.Is(context.Cause(ctx), exited) {
		s.reportExit(proc.Exit{Status: proc.StatusUnknown})
	}
	return failure
}

// steadyInstance gives the same id to every sidecar that watches the same
// thing, so that restarting one, or running it from cron, is no new instance.
func (s *sidecar) steadyInstance(process string) string {
	host, _ := os.Hostname()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", host, process, s.probeURL, s.release, s.rosterIdentity()))
	return fmt.Sprintf("%x", sum[:8])
}

// runAll runs the writer, and the monitor and the endpoint if asked for, until
// ctx ends. A loop that cannot start is tried again if failed returns true.
func (s *sidecar) runAll(ctx context.Context, failed func(error) (again bool)) {
	var loops []func(context.Context) error
	if s.writer != nil {
		loops = append(loops, s.writer.Run)
	}
	if s.writer != nil && s.gateway != nil {
		loops = append(loops, s.followRoster)
	}
	if s.watcher != nil {
		loops = append(loops, s.watcher.Run)
	}
	if s.listen != "" {
		loops = append(loops, s.serveHealth)
	}
	const retryEvery = 30 * time.Second
	var running sync.WaitGroup
	for _, run := range loops {
		running.Go(func() {
			for {
				if err := run(ctx); err == nil || !failed(err) || !loop.Sleep(ctx, retryEvery) {
					return
				}
			}
		})
	}
	running.Wait()
}

// reportExit tries for a short time only: whoever waits for this program is waiting to restart the agent.
func (s *sidecar) reportExit(exit proc.Exit) {
	patience, planned := 5*time.Second, exit.Asked || exit.Status == 0
	switch status := s.writer.Status(); {
	case errors.Is(status.Err, fleet.ErrUnavailable), planned && status.LastBeat.IsZero():
		patience = 750 * time.Millisecond
	case planned:
		patience = 2 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	report := func() error {
		return s.writer.ReportExit(ctx, heartbeat.Exit{Planned: planned, Detail: exit.String()})
	}
	err := report()
	for tries := 1; tries < 3 && errors.Is(err, fleet.ErrUnavailable) && loop.Sleep(ctx, 100*time.Millisecond); tries++ {
		err = report()
	}
	switch {
	case errors.Is(err, fleet.ErrMisconfigured) && s.writer.Status().LastBeat.IsZero() && s.writer.Status().Err != nil: // said already
	case err != nil:
		s.log.Warn("the process "+exit.String()+", but that was not stored: its agents will age out instead", loop.ErrorAttrs(err)...)
	case planned:
		s.log.Info("the process " + exit.String() + ", as planned")
	default:
		s.log.Warn("the process " + exit.String() + "; any tasks that it held are released")
	}
	if err == nil && s.watcher != nil { // it may be the only monitor, and the roles have to move
		if _, err := s.watcher.Pass(ctx); err != nil {
			s.log.Warn("the monitor's last pass failed", loop.ErrorAttrs(err)...)
		}
	}
}
