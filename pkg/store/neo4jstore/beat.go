package neo4jstore

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/seam"
)

// Reading a.infra_heartbeat in its own SET makes Neo4j lock the node first. A
// later stamp stays, unless it is from the future.
var beatStatement = `
CALL {
  MATCH (i:LubdubInstance {key: $p.instance}) USING INDEX i:LubdubInstance(key)
  ` + lock("i") + `
  WITH i WHERE i.exited_at IS NULL
  WITH i, ` + clock + ` AS now
  SET i.last_seen = now, i.open = true, i.closed_at = null
  WITH now
  UNWIND $p.agents AS name
  MATCH (a:Agent {name: name}) USING INDEX a:Agent(name)
  SET a.infra_heartbeat = CASE WHEN a.infra_heartbeat > now AND a.infra_heartbeat <= ` + clock + `
                               THEN a.infra_heartbeat ELSE now END
  RETURN count(DISTINCT name) AS stamped
}
OPTIONAL MATCH (m:LubdubMeta {key: 'policy'})
RETURN ` + clock + `, stamped, m.revision`

func (s *store) Beat(ctx context.Context, beat seam.Beat) (seam.Beaten, error) {
	row, err := s.call(ctx, repeatable, beatStatement, params{"instance": beat.Instance, "agents": beat.Agents})
	if err != nil {
		return seam.Beaten{}, err
	}
	stamped, _ := row[1].(int64)
	version, _ := row[2].(string)
	return seam.Beaten{Now: toTime(row[0]), Stamped: int(stamped), PolicyVersion: version}, nil
}
