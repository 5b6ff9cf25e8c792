package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// paths times one worker's claim and completion along each way to the store. The sidecar and the monitor are real processes.
func (l *lab) paths(ctx context.Context) (rows []row) {
	took := inTurn(l, func(s site) []time.Duration {
		folder := must(os.MkdirTemp("", "bench"))
		defer func() { check(os.RemoveAll(folder)) }()
		name, path, address := agentNames(1)[0], filepath.Join(folder, "socket"), freeAddress(ctx)
		defer start(l.program(s, "heartbeat-writer", "--agents", name, "--socket", path)).kill()
		defer start(l.program(s, "lubdub", "monitor", "--listen", address)).kill()
		socket := agentapi.SocketOnly(path, errors.New("this handle has no store"))
		url := must(storeenv.Open(storeenv.Choice{URL: "http://" + address}))
		defer socket.Close()
		defer url.Close()

		var sides []side
		for _, db := range []*fleet.DB{s.db(), socket, url} {
			eventually(func() error { return heartbeat.NewAgent(db, name).Beat(ctx) })
			work := libraryWorker(ctx, db)(name)
			sides = append(sides, func() time.Duration {
				const batch = 100
				seedPending(ctx, s, batch)
				var samples []time.Duration
				for range batch {
					samples = append(samples, timed(func() { work() })())
				}
				return median(samples)
			})
		}
		warm(15*time.Second, sides...)
		return interleave(0, 15, sides...)
	})
	for i, way := range []string{"directly", "through a socket", "through a URL"} {
		beside := ""
		if i > 0 {
			beside = fmt.Sprintf("%.1f and %.1f times the direct way",
				ratio(took[0][i], took[0][0]), ratio(took[1][i], took[1][0]))
		}
		figures := pair[time.Duration]{took[0][i], took[1][i]}
		rows = append(rows, rowOf("One claim and its completion, "+way, figures, show, beside))
	}
	return rows
}

func freeAddress(ctx context.Context) string {
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}
