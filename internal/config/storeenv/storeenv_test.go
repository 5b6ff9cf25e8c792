package storeenv_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func setenv(t *testing.T, variables ...string) {
	t.Helper()
	for _, name := range []string{"URI", "USER", "USERNAME", "PASSWORD", "PASSWORD_FILE", "DATABASE", "CA_FILE"} {
		t.Setenv("NEO4J_"+name, "")
	}
	for _, variable := range append([]string{"LUBDUB_DB=", "LUBDUB_URL=", "LUBDUB_WITHHELD=", "LUBDUB_PARENT_DB=",
		"XDG_STATE_HOME=", "HOME=/home/me"}, variables...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Opening does not connect, so these name stores without touching them.
func TestTheStoreThatIsChosen(t *testing.T) {
	for _, c := range []struct {
		env        []string
		flag, want string
	}{
		{nil, "", "SQLite at /home/me/.local/state/lubdub/fleet.db"},
		{[]string{"XDG_STATE_HOME=/state"}, "", "SQLite at /state/lubdub/fleet.db"},
		{[]string{"XDG_STATE_HOME=relative"}, "", "SQLite at /home/me/.local/state/lubdub/fleet.db"},
		{[]string{"LUBDUB_DB= \"/my fleet.db\"\r"}, "", "SQLite at /my fleet.db"},
		{[]string{"LUBDUB_DB=~/fleet.db"}, "", "SQLite at /home/me/fleet.db"},
		{[]string{"LUBDUB_DB=/a.db", "NEO4J_URI= ", "NEO4J_USER=me"}, "", "SQLite at /a.db"},
		{[]string{"LUBDUB_DB=/a.db", "NEO4J_URI=bolt://db"}, "/b.db", "SQLite at /b.db"},
		{[]string{"LUBDUB_URL=http://m:8000/"}, "", "the monitor at http://m:8000"},
		{[]string{"LUBDUB_URL=http://m", "LUBDUB_DB=/a.db"}, "", "SQLite at /a.db"},
		{[]string{"LUBDUB_URL=http://m", "NEO4J_URI=bolt://db"}, "", "Neo4j at bolt://db:7687"},
		{[]string{"LUBDUB_URL=http://m", "LUBDUB_PARENT_DB=http://m", "NEO4J_URI=bolt://db"}, "", "the monitor at http://m"},
		{[]string{"NEO4J_PASSWORD=secret"}, "", "Neo4j at bolt://localhost:7687"},
		{[]string{"NEO4J_URI='NEO4J://db:7000/'\r", "NEO4J_DATABASE=agents "}, "", "Neo4j at neo4j://db:7000 (database agents)"},
	} {
		setenv(t, c.env...)
		db, err := storeenv.Open(storeenv.Choice{File: c.flag})
		require.NoError(t, err, c.env)
		assert.Equal(t, c.want, db.String())
		require.NoError(t, db.Close())
	}
}

func TestSettingsThatCannotBeRight(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	require.NoError(t, os.WriteFile(empty, []byte("\n"), 0o600))
	for cause, env := range map[string][]string{
		"both LUBDUB_DB and NEO4J_URI":                {"LUBDUB_DB=/a.db", "NEO4J_PASSWORD=hunter2"},
		"both NEO4J_PASSWORD and NEO4J_PASSWORD_FILE": {"NEO4J_PASSWORD=hunter2", "NEO4J_PASSWORD_FILE=" + empty},
		"cannot use NEO4J_PASSWORD_FILE":              {"NEO4J_PASSWORD_FILE=hunter2"},
		"keeps from the commands that it runs":        {"LUBDUB_WITHHELD=NEO4J_PASSWORD"},
		"names an empty file":                         {"NEO4J_PASSWORD_FILE=" + empty},
		"no certificate":                              {"NEO4J_URI=bolt+s://db", "NEO4J_CA_FILE=" + empty},
	} {
		setenv(t, env...)
		_, err := storeenv.Open(storeenv.Choice{})
		require.ErrorIs(t, err, fleet.ErrMisconfigured, cause)
		assert.ErrorContains(t, err, cause)
		assert.NotContains(t, errs.Text(err), "hunter2")
	}
}

func TestLoginsAsPeopleSaveThem(t *testing.T) {
	server := storetest.Neo4j(t).Neo4j
	user, password := server.NewUser(t)
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFF"+password+"\r\n"), 0o600))
	tls := strings.Replace(server.URI, "bolt", "bolt+s", 1)
	for _, env := range [][]string{
		{"NEO4J_URI=" + server.URI + "\r", "NEO4J_USERNAME=" + user + "\r", "NEO4J_PASSWORD=" + password + "\r"},
		{"NEO4J_URI=" + tls, "NEO4J_USER=" + user, "NEO4J_PASSWORD_FILE=" + file, "NEO4J_CA_FILE=" + server.CA,
			"NEO4J_DATABASE=neo4j"},
	} {
		setenv(t, env...)
		db, err := storeenv.Open(storeenv.Choice{})
		require.NoError(t, err)
		assert.NoError(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()))
		require.NoError(t, db.Close())
	}
}
