// Package sidecar is the heartbeat-writer program.
package sidecar

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/monitor"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Main runs the program and returns its exit status.
func Main(args []string, stdin, stdout, stderr *os.File) int {
	c, err := parse(args)
	if c.answer != "" {
		_, _ = fmt.Fprint(stdout, c.answer)
		return 0
	}
	logs, complaints := cli.NewLogStream(stdout), cli.NewLogStream(stderr)
	if len(c.command) > 0 {
		logs = complaints // stdout is the child's
	}
	defer complaints.Flush()
	defer logs.Flush()
	s := &sidecar{config: c, complaints: complaints}
	if err == nil {
		s.log, err = cli.NewLogger(logs, c.logFormat)
	}
	if err == nil && c.proxied {
		s.upstreams, err = proxy.FindUpstreams(c.command, os.Environ(), s.log)
	}
	if err != nil {
		cli.PrintError(complaints, program, err)
		return 2
	}
	if len(c.command) == 0 {
		cli.Conceal(s.log)
	}
	defer s.closeStore()
	if len(c.command) > 0 {
		s.env = cli.CommandEnv(c.db, c.passEnv, s.log)
		return s.wrap(proc.ChildOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr}).Status
	}
	if err := s.standAlone(); err != nil {
		cli.PrintError(complaints, program, err)
		return 1
	}
	return 0
}

// sidecar is one run of the program.
type sidecar struct {
	config
	log          *slog.Logger
	complaints   io.Writer
	env          []string         // for the command
	store        *fleet.DB        // nil if the settings were refused
	watcher      *monitor.Monitor // nil without --monitor
	upstreams    *proxy.Upstreams // nil without --proxy
	spent        spend.Spent      // by the instances that have ended
	latestWriter atomic.Pointer[host.Writer]
}

// openStore does nothing if the store is open.
func (s *sidecar) openStore() (err error) {
	if s.store != nil {
		return nil
	}
	if s.store, err = storeenv.Open(s.db); err != nil || !s.monitor {
		return err
	}
	s.watcher, err = newMonitor(s.store, s.log)
	return err
}

func (s *sidecar) closeStore() {
	if s.watcher != nil {
		s.watcher.LastAlerts()
	}
	if s.store != nil {
		_ = s.store.Close()
	}
}

// service is a loop that runs until ctx ends, or fails to start.
type service func(ctx context.Context) error

// services returns what runs for as long as the program does, whatever becomes of an instance.
func (s *sidecar) services() (services []service) {
	if s.watcher != nil {
		services = append(services, s.watcher.Run)
	}
	if s.listen != "" {
		services = append(services, s.serveHealth)
	}
	return services
}

// runAll runs services until ctx ends. One that cannot start is tried again if failed returns true.
func runAll(ctx context.Context, services []service, failed func(error) (again bool)) {
	const retryEvery = 30 * time.Second
	var running sync.WaitGroup
	for _, run := range services {
		running.Go(func() {
			for {
				if err := run(ctx); err == nil || !failed(err) || !timing.Sleep(ctx, retryEvery) {
					return
				}
			}
		})
	}
	running.Wait()
}
