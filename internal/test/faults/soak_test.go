//go:build linux

package faults

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Only the intervals are short, so that a slow machine convicts nobody.
const soakPolicy = `policy: {beat_interval: 200ms, breaker_pause: 200ms, retention: 1s, ` +
	`infra_threshold: 1h, functional_threshold: 1h, stuck_dead: 1h}`

// soak is a sidecar and a monitor that keep running while work comes and goes.
type soak struct {
	launcher
	store    storetest.Store
	db       *fleet.DB
	proxy    *faultproxy.Proxy // between the two and Neo4j
	programs []*member
	rounds   int
}

func TestSoak(t *testing.T) {
	length := durationFrom(t, "LUBDUB_SOAK_FOR", 6*time.Second)
	for name, open := range map[string]func(testing.TB) storetest.Store{"sqlite": storetest.SQLite, "neo4j": storetest.Neo4j} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSoak(t, open(t), min(length/60, time.Second))
			s.churn(length / 4)
			early := s.rest()
			s.churn(length * 3 / 4)
			late := s.rest()

			t.Logf("after a quarter of %s: %+v", length, early)
			t.Logf("at the end: %+v", late)
			for _, m := range s.programs {
				m.mustBeUp()
				was, is := early.programs[m.name], late.programs[m.name]
				// Pools and caches fill up to their limits, and sooner on a busy machine.
				assert.LessOrEqual(t, is.HeapKiB, was.HeapKiB+1024, "the heap of the %s", m.name)
				assert.LessOrEqual(t, is.Goroutines, was.Goroutines+4, "the goroutines of the %s", m.name)
				assert.LessOrEqual(t, is.Descriptors, was.Descriptors+8, "the descriptors of the %s", m.name)
			}
			assert.LessOrEqual(t, late.records, early.records+2, "records, of which a few are made only once")
			assert.LessOrEqual(t, late.fileKiB, early.fileKiB+512, "the file's size")
			assert.LessOrEqual(t, late.largestRecord, 4<<10, "a record that grows without end")
		})
	}
}

func newSoak(t *testing.T, store storetest.Store, gaugeEvery time.Duration) *soak {
	apply(t, store, soakPolicy)
	s := &soak{store: store, db: store.Open(t)}
	if store.Neo4j != nil {
		s.proxy, store = behindProxy(t, store)
	}
	s.launcher = launcher{t: t, dir: t.TempDir(), env: cleanEnv(t)}.with(store.Env()...)
	self, err := os.Executable()
	require.NoError(t, err)
	for name, argv := range map[string][]string{
		"sidecar": {"heartbeat-writer", "--agents", "ops,writer,analyst", "--listen", "127.0.0.1:0"},
		"monitor": {"lubdub", "monitor", "--interval", "200ms", "--listen", "127.0.0.1:0", "--check", "true=true"},
	} {
		m := &member{launcher: s.launcher, name: name,
			argv: append([]string{self, asGauged, s.gaugeFile(name), gaugeEvery.String()}, argv...)}
		t.Cleanup(m.kill)
		m.start()
		s.programs = append(s.programs, m)
	}
	// The sidecar listens before it has recorded its agents, and no role moves to an unknown one.
	programtest.Until(t, "the sidecar's agents", func() bool {
		report, _ := failover.Check(t.Context(), s.db, failover.CheckOptions{})
		return slices.ContainsFunc(report.Agents, func(a failover.AgentReport) bool { return a.Name == standby })
	})
	return s
}

func (s *soak) gaugeFile(name string) string { return filepath.Join(s.dir, name+".gauges") }

var listening = regexp.MustCompile(`(?:address=|url=http://)(127\.0\.0\.1:\d+)`)

// churn makes every kind of record that has to be pruned, asks what Prometheus and
// Kubernetes would, and now and then cuts the connections to Neo4j.
func (s *soak) churn(length time.Duration) {
	var urls []string
	for _, m := range s.programs {
		var address [][]byte
		programtest.Until(s.t, "the address of the "+m.name, func() bool {
			log, _ := os.ReadFile(filepath.Join(s.dir, m.name+".log"))
			address = listening.FindSubmatch(log)
			return address != nil
		})
		for _, path := range map[string][]string{"sidecar": {"/readyz"}, "monitor": {"/metrics", "/api/v1/status"}}[m.name] {
			urls = append(urls, "http://"+string(address[1])+path)
		}
	}
	client := http.Client{Timeout: programtest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	const fewestRounds = 3
	for end, first := time.Now().Add(length), s.rounds; time.Now().Before(end) || s.rounds < first+fewestRounds; s.rounds++ {
		s.crashAndRecover(s.t.Context(), fmt.Sprint("task-", s.rounds))
		for _, url := range urls {
			reply, err := client.Get(url)
			require.NoError(s.t, err)
			_, _ = io.Copy(io.Discard, reply.Body)
			_ = reply.Body.Close()
		}
		if s.proxy != nil && s.rounds%10 == 1 {
			s.proxy.Refuse()
		}
		time.Sleep(250 * time.Millisecond)
		if s.proxy != nil {
			s.proxy.Pass()
		}
	}
}

// crashAndRecover has an instance of main exit with a task in hand, and ops finish it.
func (s *soak) crashAndRecover(ctx context.Context, task string) {
	writer, err := heartbeat.NewWriter(s.db, []string{primary})
	require.NoError(s.t, err)
	doomed := heartbeat.NewAgent(s.db, primary, heartbeat.WithInstance(writer.Instance()))
	heir := heartbeat.NewAgent(s.db, standby, heartbeat.WithInstance(""))
	var held *heartbeat.Claim
	for _, step := range []func() error{
		func() error {
			return errorOf(delegation.Enqueue(ctx, s.db, delegation.Request{ID: task, Description: succeed}))
		},
		func() error { return writer.Beat(ctx) },
		func() error { return errorOf(failover.NewOperator(s.db).ClearCooldowns(ctx, primary, failover.All)) },
		func() error { return errorOf(failover.NewOperator(s.db).SwitchRole(ctx, primary, standby)) },
		func() error { return errorOf(failover.NewOperator(s.db).SwitchRole(ctx, primary, primary)) },
		func() error { return errorOf(doomed.Claim(ctx, heartbeat.WithClaimID(task+"-1"))) },
		func() error { return writer.ReportExit(ctx, heartbeat.Exit{Detail: "crashed"}) },
		func() (err error) {
			held, err = heir.Claim(ctx, heartbeat.WithClaimID(task+"-2"))
			return err
		},
		func() error { return held.Complete(ctx, "done") },
	} {
		patiently(s.t, step)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// footprint is what is held once the work has stopped and been pruned.
type footprint struct {
	rounds, records, fileKiB int
	largestRecord            int // in bytes, on SQLite
	programs                 map[string]gauge
}

func (s *soak) rest() footprint {
	f := footprint{rounds: s.rounds, programs: map[string]gauge{}}
	programtest.Until(s.t, "the monitor to prune all that has ended", func() bool {
		time.Sleep(200 * time.Millisecond)
		return s.count(&f) == 0
	})
	const samples = 5
	seen := map[string]int{}
	for _, m := range s.programs {
		seen[m.name] = len(readGauges(s.gaugeFile(m.name)))
	}
	for name, old := range seen {
		programtest.Until(s.t, "gauges of the "+name, func() bool { return len(readGauges(s.gaugeFile(name))) >= old+samples })
		f.programs[name] = floorOf(readGauges(s.gaugeFile(name))[old:])
	}
	return f
}

// count looks at the store without the product's help. It leaves out the records of
// blind gaps and open problems, which come and go with the machine's load.
func (s *soak) count(f *footprint) (prunable int) {
	if server := s.store.Neo4j; server != nil {
		row := server.Query(s.t, `RETURN COUNT { (n) WHERE NOT (n:LubdubEvent OR n:LubdubProblem OR n:LubdubLock) }
			+ COUNT { ()-->() } AS all,
			COUNT { (:Task) } + COUNT { (:Notification) } + COUNT { (n:LubdubEvent) WHERE n.code <> 'BLIND_GAP' }
			+ COUNT { (n:LubdubInstance) WHERE n.closed_at IS NOT NULL }
			+ COUNT { (:FailoverEvent {status: 'resolved'}) } AS prunable`, nil)[0]
		f.records = int(row["all"].(int64))
		return int(row["prunable"].(int64))
	}
	file, err := sql.Open("sqlite", "file:"+s.store.Path+"?mode=ro&_pragma=busy_timeout(60000)")
	require.NoError(s.t, err)
	defer file.Close()
	rows, largest := "0", "0"
	for _, kind := range driver.Kinds() {
		if kind != driver.Event && kind != driver.Problem {
			rows += fmt.Sprintf(" + (SELECT count(*) FROM %ss)", kind)
			largest += fmt.Sprintf(", (SELECT coalesce(max(length(props)), 0) FROM %ss)", kind)
		}
	}
	require.NoError(s.t, file.QueryRow(`SELECT `+rows+`, max(`+largest+`),
		(SELECT count(*) FROM tasks) + (SELECT count(*) FROM notifications) +
			(SELECT count(*) FROM events WHERE props->>'code' <> 'BLIND_GAP')
		+ (SELECT count(*) FROM instances WHERE props->>'closed_at' IS NOT NULL) +
			(SELECT count(*) FROM failovers WHERE props->>'status' = 'resolved'),
		page_count * page_size / 1024 FROM pragma_page_count, pragma_page_size`).
		Scan(&f.records, &f.largestRecord, &prunable, &f.fileKiB))
	return prunable
}
