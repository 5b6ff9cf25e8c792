package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

// gateways times a turn of two model calls and a tool. The model answers at once, so the plugin's share is at its largest.
func (l *lab) gateways(ctx context.Context) []row {
	const work = "A warm OpenClaw turn, with the plugin"
	installed := os.Getenv("LUBDUB_TEST_RUNTIMES")
	if installed == "" {
		return []row{{work: work, neo4j: `NOT RUN: first eval "$(scripts/install-runtimes.sh)"`}}
	}
	model := httptest.NewServer(&fakemodel.Server{})
	defer model.Close()

	var sides []side
	for _, name := range []string{"with", "without"} {
		gateway := must(runtimes.NewGateway(filepath.Join(l.folder, name), model.URL, name))
		if name == "with" {
			gateway.Plugins["load"] = map[string]any{"paths": []string{must(filepath.Abs("integrations/openclaw"))}}
			gateway.Plugins["entries"] = map[string]any{"lubdub": map[string]any{"enabled": true}}
		}
		check(gateway.Configure())
		cmd := l.program(l.graph, "heartbeat-writer", "--openclaw-config", "auto", "--", "openclaw", "gateway")
		cmd.Env = append(cmd.Env, runtimes.Env(installed, l.folder, gateway.Home, model.URL)...)
		sidecar := start(cmd)
		defer func() { check(errors.Join(sidecar.Process.Signal(syscall.SIGTERM), sidecar.Wait())) }()
		for giveUp := time.Now().Add(5 * time.Minute); !gateway.Ready(ctx); time.Sleep(time.Second) {
			if time.Now().After(giveUp) {
				check(fmt.Errorf("the gateway %s the plugin has not started", name))
			}
		}
		sides = append(sides, gatewayTurn(ctx, gateway, name))
	}

	medians := interleave(5, 60, sides...)
	report := must(failover.Check(ctx, l.graph.db(), failover.CheckOptions{Agents: []string{"with"}}))
	if report.Agents[0].FunctionalAgeSeconds == nil {
		check(errors.New("the plugin has reported nothing"))
	}
	return []row{{work, show(medians[0]), "", "without it " + show(medians[1])}}
}

// gatewayTurn rests after each turn, so that what a gateway does afterwards is not charged to the other.
func gatewayTurn(ctx context.Context, gateway *runtimes.Gateway, agent string) side {
	turn := timed(func() {
		reply := must(gateway.Say(ctx, agent, "bench", fakemodel.Script{Command: "echo hello"}.String()))
		if !strings.Contains(reply, fakemodel.Answer) {
			check(fmt.Errorf("the gateway replied %s", reply))
		}
	})
	return func() time.Duration {
		defer time.Sleep(300 * time.Millisecond)
		return turn()
	}
}
