package neo4jstore

import "context"

// createNames makes every property key and relationship type that lubdub will use. A user
// with the role editor cannot, and would otherwise first fail at a claim or a crash. Indexes make the labels.
func (s *store) createNames(ctx context.Context) error {
	keys := []string{"format", "schema", "set_up_at", "lubdub_lock"}
	for _, item := range schemaItems() {
		keys = append(keys, item.fields...)
	}
	if known := s.properties.Load(); known != nil {
		keys = append(keys, *known...)
	}
	for cypher, names := range map[string][]string{
		`CALL { CALL db.propertyKeys() YIELD propertyKey RETURN collect(propertyKey) AS known }
UNWIND [name IN $names WHERE NOT name IN known] AS name CALL db.createProperty(name) RETURN count(*)`: keys,
		"UNWIND $names AS name CALL db.createRelationshipType(name) RETURN count(*)": {"CLAIMED_BY", "WORKS_ON"},
	} {
		if _, err := s.retry(ctx, repeatable, cypher, params{"names": names}); err != nil {
			return err
		}
		s.defined.Add(1)
	}
	return nil
}
