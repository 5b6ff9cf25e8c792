package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// scanTimeout bounds a call that may read the whole store.
const scanTimeout = 2 * time.Minute

// examineStore reports whether the store can be read.
func (r *Report) examineStore(ctx context.Context, db *fleet.DB, getenv func(string) string) bool {
	backend := storeio.Backend(db)
	_, isGraph := backend.(driver.Graph)
	r.run("settings", "the store is "+db.String(), func(s *section) {
		s.found = r.Status == Problem // the roster
		if !isGraph {
			strayVariables(s, getenv)
		}
	})

	maintained, isAtHand := backend.(driver.Maintained)
	if !isAtHand {
		if _, err := storeio.From(db).ReadWithoutPolicy(ctx); err != nil {
			r.fail("connection", err)
			return false
		}
		r.add(Finding{Check: "connection", Level: OK, Detail: "the monitor answers; a doctor beside it also checks the schema"})
		return true
	}

	// A server answers at once or is away. A file's integrity check reads all of it.
	timeout := scanTimeout
	if isGraph {
		timeout = driver.CallTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := maintained.Inspect(ctx)
	if found.Version != "" && isGraph && !supported(found.Version) {
		r.add(Finding{"version", Problem, "the server is Neo4j " + found.Version,
			"Upgrade it: lubdub needs Neo4j 5.26 or later."})
		return false
	}
	if err != nil {
		r.fail("connection", err)
		password := getenv("NEO4J_PASSWORD")
		padded := textfile.Setting(password) != strings.TrimRight(password, "\r\n")
		if isGraph && errors.Is(err, fleet.ErrMisconfigured) && padded {
			r.add(Finding{"settings", Advice, "NEO4J_PASSWORD has spaces or quotes around it, which count as part of it",
				"Remove them, if an env file put them there."})
		}
		return false
	}
	if isGraph {
		r.add(Finding{Check: "connection", Level: OK, Detail: "the server answers, and accepts the login"})
	}
	if found.Version != "" {
		r.add(Finding{Check: "version", Level: OK, Detail: found.Product + " " + found.Version})
	}
	complete := fmt.Sprintf("format %d, schema %d, with every index", driver.Format, found.Schema)
	r.run("schema", complete, func(s *section) { schema(s, found) })
	return len(found.Damage) == 0
}

func strayVariables(s *section, getenv func(string) string) {
	names := []string{"NEO4J_USER", "NEO4J_USERNAME", "NEO4J_DATABASE", "NEO4J_CA_FILE", "NEO4J_URL", "NEO4J_HOST", "NEO4J_AUTH"}
	set := slices.DeleteFunc(names, func(name string) bool { return textfile.Setting(getenv(name)) == "" })
	s.list(Advice, "the store is "+s.report.Store+", although these are set", set,
		"To use Neo4j, set NEO4J_URI and NEO4J_PASSWORD, and leave out --db.")
}

// supported takes "5.26.3", "5.27-aura" and "2025.01.0". A version that it cannot read gets the benefit of the doubt.
func supported(version string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return true
	}
	return major > 5 || major == 5 && minor >= 26
}

func schema(s *section, found driver.Inspection) {
	if !found.SetUp {
		s.say(Advice, "lubdub has not written to this store yet",
			"If it is the right store, start heartbeat-writer: the first write sets it up.")
	}
	if found.SetUp && found.Schema < driver.Schema {
		s.say(Advice, fmt.Sprintf("the store has schema %d of %d, so some lists are slower", found.Schema, driver.Schema),
			"A write by this release brings it up in the background. `lubdub migrate` does so now, or says why it cannot.")
	}
	const restore = "Run `lubdub restore` with a backup. " +
		"With none, stop every program and move the file away, with its -wal and -shm."
	s.list(Problem, "the file is damaged", found.Damage, restore)
	s.list(Problem, "indexes are missing", found.Missing, "Run `lubdub migrate`, which creates them.")
	s.list(Problem, "indexes have failed", found.Failed,
		"See the server's log for the cause. Drop each one, or its constraint, and run `lubdub migrate`.")
	s.list(Advice, "indexes are still being built", found.Building, "Wait; SHOW INDEXES shows how far they are.")
}
