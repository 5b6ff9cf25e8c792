package work

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api/agentapi"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/turns"
)

// serve gives one run of the command a socket, in place of the store's password, and returns its environment.
// Each run has its own, so that whoever waits there is known to wait for that run's claim.
func (c *Command) serve(handling context.Context) (env []string, stop func()) {
	listener, err := socket.ListenPrivately()
	if err != nil {
		c.warnedOfSocket.Do(func() { c.Log.Warn("commands get no socket of their own", timing.ErrorAttrs(err)...) })
		return c.Env, func() {}
	}
	// A command that is told to end may still save a checkpoint.
	ctx, cancel := context.WithCancel(context.WithoutCancel(handling))
	routes := sync.OnceValue(func() http.Handler { return agentapi.SocketHandler(ctx, c.DB, turns.HostOf(ctx), c.Log) })
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if task, ok := awaited(r); ok {
			const nextPoll = time.Second // a long wait is many polls, and still one wait
			defer time.AfterFunc(nextPoll, timing.BeginWait(handling, "task "+task))
		}
		routes().ServeHTTP(w, r)
	})
	var server sync.WaitGroup
	server.Go(func() {
		if err := front.Serve(ctx, listener, handler, 0, c.Log); err != nil {
			c.Log.Warn("a command has lost its socket", timing.ErrorAttrs(err)...)
		}
	})
	return socket.Offer(c.Env, listener.Path), func() {
		cancel()
		server.Wait()
	}
}

// awaited returns the task whose end a request waits for.
func awaited(r *http.Request) (task string, ok bool) {
	task, ok = strings.CutPrefix(r.URL.Path, socket.Prefix+"/tasks/")
	seconds, _ := strconv.ParseFloat(r.URL.Query().Get("wait_seconds"), 64)
	return task, ok && r.Method == http.MethodGet && seconds > 0
}
