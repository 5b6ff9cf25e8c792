package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// lab is the servers and programs of one run.
type lab struct {
	folder   string
	graph    *graph
	file     *file
	redis    *redisServer
	baseline map[string]string // plain.py's statements, by name
}

// site is one of lubdub's stores, with the ways round lubdub that seeding needs.
type site interface {
	db() *fleet.DB
	env() []string
	wipe(ctx context.Context)
	// clone copies a task once for each number from first to last. In each copy,
	// the id and the numbered properties are a prefix followed by the number.
	clone(ctx context.Context, template string, first, last int, id string, numbered map[string]string)
	// age makes n ended copies of a task, and as many events, one each step from a time on.
	age(ctx context.Context, template string, n int, from time.Time, step time.Duration)
	// drop deletes the tasks that have a status.
	drop(ctx context.Context, status fleet.TaskStatus)
	// stampAgents gives every agent a functional heartbeat.
	stampAgents(ctx context.Context)
	serverCPU() time.Duration
}

func newLab(ctx context.Context) *lab {
	uri := os.Getenv("LUBDUB_TEST_NEO4J_URI")
	if uri == "" {
		log.Fatal("bench: there is no throwaway Neo4j\nRun bench/run.sh.")
	}
	l := &lab{folder: filepath.Dir(must(os.Executable()))}
	l.graph = openGraph(ctx, uri, os.Getenv("LUBDUB_TEST_NEO4J_PASSWORD"))
	l.file = &file{folder: filepath.Join(l.folder, "sqlite")}
	l.redis = startRedis(ctx, l.folder)
	check(json.Unmarshal(must(l.python("statements").Output()), &l.baseline))
	// A server that has just started can need longer than one call to set itself up.
	eventually(func() error { return must(heartbeat.NewWriter(l.graph.db(), agentNames(1))).Beat(ctx) })
	return l
}

func (l *lab) close() { l.redis.stop() }

// sites lists Neo4j, then SQLite. A [pair] follows this order.
func (l *lab) sites() []site { return []site{l.graph, l.file} }

func (l *lab) wipe(ctx context.Context) { l.onBoth(func(s site) { s.wipe(ctx) }) }

// onBoth is for seeding and waiting, never for work that is timed.
func (l *lab) onBoth(do func(site)) { fromBoth(l, func(s site) bool { do(s); return true }) }

func fromBoth[T any](l *lab, do func(site) T) (results pair[T]) {
	var running sync.WaitGroup
	for i, s := range l.sites() {
		running.Go(func() { results[i] = do(s) })
	}
	running.Wait()
	return results
}

// seedAgents registers n healthy agents under one instance, and returns its Writer.
func seedAgents(ctx context.Context, s site, n int) *heartbeat.Writer {
	writer := must(heartbeat.NewWriter(s.db(), agentNames(n)))
	check(writer.Beat(ctx))
	s.stampAgents(ctx)
	return writer
}

const description = "Summarise the attached report in three sentences."

func enqueue(ctx context.Context, db *fleet.DB, to string) string {
	return must(delegation.Enqueue(ctx, db, delegation.Request{Description: description, To: to})).Task.ID
}

// seedPending adds n tasks to the pool: one through lubdub, and copies of that one.
func seedPending(ctx context.Context, s site, n int) {
	template := enqueue(ctx, s.db(), "")
	s.clone(ctx, template, 1, n-1, template+"-", nil)
}
