package sidecar

import (
	"io"
	"log/slog"

	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/monitor"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Watch is the sidecar as `lubdub watch` runs it: around one agent's command, with the proxy and restarts.
// The agent is not missed after a command that ends well.
type Watch struct {
	Agent        string
	Command, Env []string
	Streams      proc.ChildOptions
	Upstreams    *proxy.Upstreams
	Budgets      []string
	Store        *fleet.DB
	Monitor      *monitor.Monitor // nil if the store is a monitor's URL
	Log          *slog.Logger
	Complaints   io.Writer
}

// Run returns how the command ended, and what all its runs have spent.
func (w Watch) Run() (proc.Exit, spend.Spent) {
	s := &sidecar{
		config: config{command: w.Command, listed: []string{w.Agent}, budget: w.Budgets, restartHung: true, mayEnd: true},
		env:    w.Env, upstreams: w.Upstreams, store: w.Store, watcher: w.Monitor, log: w.Log, complaints: w.Complaints,
	}
	exit := s.wrap(w.Streams)
	if w.Monitor != nil {
		w.Monitor.LastAlerts()
	}
	return exit, s.spent
}
