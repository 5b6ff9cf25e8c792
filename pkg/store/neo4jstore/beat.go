package neo4jstore

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// beatStatement stamps each agent twice, which is cheaper than lock and a stamp.
// The first write takes the lock. The second has a time that was read under all
// the locks, so no stamp moves backwards, except one from the future.
var beatStatement = `
CALL {
  MATCH (i:LubdubInstance {key: $p.instance}) USING INDEX SEEK i:LubdubInstance(key)
  ` + lock("i") + `
  WITH i WHERE i.exited_at IS NULL
  WITH i, ` + clock + ` AS now
  SET i.last_seen = now, i.open = true, i.closed_at = null
  WITH now
  UNWIND $p.agents AS name
  MATCH (a:Agent {name: name}) USING INDEX SEEK a:Agent(name)
  SET a.infra_heartbeat = now
  RETURN collect(a) AS agents, count(DISTINCT name) AS stamped
}
WITH agents, stamped, ` + clock + ` AS now
CALL { WITH agents, now UNWIND agents AS a MATCH (a) SET a.infra_heartbeat = now }
OPTIONAL MATCH (m:LubdubMeta {key: 'policy'}) USING INDEX SEEK m:LubdubMeta(key)
RETURN stamped, m.revision`

func (s *store) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	row, err := s.call(ctx, repeatable, beatStatement, params{"instance": beat.Instance, "agents": beat.Agents})
	if err != nil {
		return driver.Beaten{}, err
	}
	stamped, _ := row[0].(int64)
	version, _ := row[1].(string)
	return driver.Beaten{Stamped: int(stamped), PolicyVersion: version}, nil
}
