package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
)

// redisServer is a Redis on loopback, with its built-in settings.
type redisServer struct {
	*redis.Client
	process *process
}

func startRedis(ctx context.Context, folder string) *redisServer {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().(*net.TCPAddr)
	check(free.Close())
	server := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", fmt.Sprint(address.Port), "--dir", folder)
	r := &redisServer{process: start(server)}
	for !strings.Contains(r.process.line(), "Ready to accept connections") {
	}
	r.Client = redis.NewClient(&redis.Options{Addr: address.String()})
	check(r.Ping(ctx).Err())
	return r
}

func (r *redisServer) stop() { r.process.kill() }

// fill leaves Redis with n pending tasks and nothing else.
func (r *redisServer) fill(ctx context.Context, n int) {
	check(r.FlushAll(ctx).Err())
	client := asynq.NewClient(asynq.RedisClientOpt{Addr: r.Options().Addr})
	for range n {
		must(client.EnqueueContext(ctx, asynq.NewTask("task", []byte(description))))
	}
	check(client.Close())
}

// syncWrites makes Redis put each write on disk before it answers, as both of lubdub's stores do.
func (r *redisServer) syncWrites(ctx context.Context) (undo func()) {
	check(r.ConfigSet(ctx, "appendfsync", "always").Err())
	check(r.ConfigSet(ctx, "appendonly", "yes").Err())
	// Until the first rewrite of its log has ended, it syncs nothing.
	for !strings.Contains(must(r.Info(ctx, "persistence").Result()), "aof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0") {
		time.Sleep(10 * time.Millisecond)
	}
	return func() { check(r.ConfigSet(ctx, "appendonly", "no").Err()) }
}

// asynqDrain returns the time for each task, with 6 handlers that do nothing.
func (l *lab) asynqDrain(ctx context.Context, synced bool) side {
	return func() time.Duration {
		l.redis.fill(ctx, pendingTasks)
		if synced {
			defer l.redis.syncWrites(ctx)()
		}
		server := asynq.NewServer(asynq.RedisClientOpt{Addr: l.redis.Options().Addr},
			asynq.Config{Concurrency: 6, LogLevel: asynq.ErrorLevel, TaskCheckInterval: 10 * time.Millisecond})
		defer server.Shutdown()
		var handled atomic.Int64
		done := make(chan struct{})
		return timed(func() {
			check(server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
				if handled.Add(1) == pendingTasks {
					close(done)
				}
				return nil
			})))
			<-done
		})() / pendingTasks
	}
}

func (l *lab) asynqRecovery(ctx context.Context) []row {
	hire := func() *process {
		p := start(exec.Command(filepath.Join(l.folder, "bench"), "-asynq", l.redis.Options().Addr))
		p.line()
		return p
	}
	l.redis.fill(ctx, 1)
	victim := hire()
	victim.line()
	survivor := hire()
	defer survivor.kill()
	took := timed(func() {
		victim.kill()
		survivor.line()
	})()
	return []row{{work: "`kill -9` to resumed work, Asynq's defaults", beside: "Asynq " + show(took) + " (one trial)"}}
}

// runAsynqWorker is a worker on Asynq's defaults. It prints its pid, and a line when its endless handler starts.
func runAsynqWorker(address string) {
	fmt.Println(os.Getpid())
	server := asynq.NewServer(asynq.RedisClientOpt{Addr: address}, asynq.Config{})
	check(server.Run(asynq.HandlerFunc(func(ctx context.Context, _ *asynq.Task) error {
		fmt.Println("handling")
		<-ctx.Done()
		return ctx.Err()
	})))
}
