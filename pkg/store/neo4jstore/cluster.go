package neo4jstore

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/neo4j/neo4j-go-driver/v5/neo4j/config"

	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// cluster is what lets a routing driver outlive the member that its URI names. By itself the driver
// asks only that one for the home database, and for a routing table once the last has expired.
type cluster struct {
	surveying timing.Background

	mu         sync.Mutex
	database   string // as the server calls it
	writer     string
	members    []string
	surveyedAt time.Time
}

const (
	surveyEvery   = 5 * time.Minute
	surveyTimeout = time.Minute
)

func (c *cluster) resolvedDatabase() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.database
}

// resolve is asked by the driver when neither its table nor the URI leads to a member.
func (c *cluster) resolve(named config.ServerAddress) (addresses []config.ServerAddress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, member := range append([]string{c.writer}, c.members...) {
		if host, port, err := net.SplitHostPort(member); err == nil {
			addresses = append(addresses, neo4j.NewServerAddress(host, port))
		}
	}
	if len(addresses) == 0 {
		return []config.ServerAddress{named} // with none, the driver would forget why that one failed
	}
	return addresses
}

// noteAnswer reports whether to look at the members again: the leader has changed, or the list is old.
func (c *cluster) noteAnswer(summary neo4j.ResultSummary) (stale bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.database == "" && summary.Database() != nil {
		c.database = summary.Database().Name()
	}
	writer := summary.Server().Address()
	if stale = writer != c.writer || time.Since(c.surveyedAt) > surveyEvery; stale {
		c.writer, c.surveyedAt = writer, time.Now()
	}
	return stale
}

const membersStatement = `CALL dbms.routing.getRoutingTable({}, $database) YIELD servers
UNWIND servers AS role UNWIND role.addresses AS address RETURN DISTINCT address`

func (s *store) survey(ctx context.Context) error {
	rows, err := s.retry(ctx, reads, membersStatement, params{"database": s.cluster.resolvedDatabase()})
	if err != nil {
		return err
	}
	var members []string
	for _, row := range rows {
		address, _ := row.Values[0].(string)
		members = append(members, address)
	}
	slices.Sort(members)
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.cluster.members = members
	return nil
}
