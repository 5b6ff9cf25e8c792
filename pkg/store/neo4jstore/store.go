package neo4jstore

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// clock is the store's time. Unlike datetime(), it is read where it stands in
// a statement, so after a wait for a lock it is still the present.
const clock = "coalesce($p.now, datetime.realtime())"

type params = map[string]any

type store struct {
	pool     *pool
	database string // as configured
	routes   bool   // the URI is neo4j://, not bolt://
	login    *login
	cluster  *cluster

	// gate lets one call through at a time until the store is known, because
	// the driver races with itself when it opens its first connections at once.
	gate       chan struct{}
	connected  atomic.Bool
	setUp      atomic.Bool // by this handle's first write
	started    atomic.Bool
	schema     atomic.Int64 // as stored
	readAt     atomic.Int64 // when schema was read, in Unix nanoseconds
	defined    atomic.Int64 // schema items, so far
	properties atomic.Pointer[[]string]

	startedOver atomic.Bool // after a first read that stalled

	planned   sync.Map                  // the statements that the server has had time to plan
	awaited   sync.Map                  // the *timing.Job that a statement's next try waits for
	refusedAt atomic.Pointer[time.Time] // when a write last failed
	line      line

	planning, settingUp timing.Background
	// Each read holds reading, also once its caller has left. They end with open.
	reading  sync.RWMutex
	open     context.Context
	endReads context.CancelFunc
}

func newStore(client neo4j.DriverWithContext, database string) *store {
	open, endReads := context.WithCancel(context.Background())
	return &store{
		pool: newPool(client, ""), database: database, routes: strings.HasPrefix(client.Target().Scheme, "neo4j"),
		login: newLogin("", nil), cluster: &cluster{}, gate: make(chan struct{}, 1), open: open, endReads: endReads,
	}
}

func (s *store) String() string {
	target := s.pool.current.Load().Target()
	name := fmt.Sprintf("Neo4j at %s://%s", target.Scheme, target.Host)
	if s.database != "" {
		name += fmt.Sprintf(" (database %s)", s.database)
	}
	return name
}

func (s *store) Close() error {
	s.settingUp.Close(driver.SchemaGrace)
	s.planning.Close(0)
	s.line.job.Close(0)
	s.cluster.surveying.Close(0)
	s.endReads()
	s.reading.Lock()
	defer s.reading.Unlock()
	return s.pool.close()
}
