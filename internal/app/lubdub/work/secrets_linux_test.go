package work_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	fullToken = "made-up-full-token-0123"
	readToken = "made-up-read-token-0123"
	vendorKey = "made-up-vendor-key-0123"
)

func secrets() []string {
	return []string{"LUBDUB_TOKEN=" + fullToken, "LUBDUB_READ_TOKEN=" + readToken, "VENDOR_KEY=" + vendorKey}
}

func read(t *testing.T, sh *programtest.Shell, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(sh.Dir, file))
	require.NoError(t, err)
	return string(text)
}

func TestACommandGetsOnlyTheSecretsThatArePassed(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "agents: [main]", secrets()...)
	// It reads the entries of its own ancestors, up to the sidecar that this test starts.
	const script = `env > env; pid=$$
until [ "$pid" = "$(cat sidecar)" ]; do
	pid=$(awk '/^PPid/ {print $2}' "/proc/$pid/status"); echo "$pid" >> ancestors; cat "/proc/$pid/environ" >> proc || :
done`
	sidecar := []string{"sh", "-c", `echo $$ > sidecar; exec "$@"`, "sh", "heartbeat-writer", "--agents", "main",
		"--pass-env", "LUBDUB_READ_TOKEN", "--"}
	sh.Start(append(sidecar, work("main", "--pass-env LUBDUB_READ_TOKEN", script)...)...)
	require.Equal(t, fleet.Completed, awaitJob(t, sh, ended).Status)

	env := strings.Split(read(t, sh, "env"), "\n")
	assert.Subset(t, env, []string{"LUBDUB_READ_TOKEN=" + readToken, "VENDOR_KEY=" + vendorKey})
	assert.NotContains(t, env, "LUBDUB_TOKEN="+fullToken)
	assert.GreaterOrEqual(t, len(strings.Fields(read(t, sh, "ancestors"))), 2)
	assert.False(t, strings.Contains(read(t, sh, "proc"), fullToken), "the token is in an ancestor's entry")
}

func TestSecretsAreMaskedWhereverACommandsWordsGo(t *testing.T) {
	const split = `printf made-up-ven; sleep 0.1; printf dor-key-0123`
	const owner = ` job --token "$LUBDUB_TASK_TOKEN" `
	for name, script := range map[string]string{
		"the result":        split,
		"stdout of a fault": split + "; exit 1",
		"stderr":            "(" + split + ") >&2; exit 1",
		// Unmasked, the second key would be cut in two by the error's limit.
		"a tail":   `printf "$VENDOR_KEY $VENDOR_KEY %2030s" x >&2; exit 1`,
		"complete": "lubdub complete" + owner + `--result "$VENDOR_KEY"`,
		"fail":     "lubdub fail" + owner + `--error "$VENDOR_KEY"`,
		"a step":   "lubdub progress" + owner + `--step "$VENDOR_KEY"; exit 1`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := fleetWithJob(t, "policy: {max_attempts: 1}", secrets()...)
			worker := sh.Start(work("main", "", script)...)
			awaitJob(t, sh, ended)
			stored := sh.OK("lubdub", "task", "show", "job", "--json")
			assert.Contains(t, stored, "[VENDOR_KEY]")
			assert.NotContains(t, stored+worker.Stderr(), "key-0123")
		})
	}
}

func TestACheckpointIsNeverMasked(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "policy: {max_attempts: 1}", secrets()...)
	sh.Start(work("main", "", `lubdub progress job --token "$LUBDUB_TASK_TOKEN" --checkpoint "$VENDOR_KEY"; exit 1`)...)
	assert.Equal(t, vendorKey, awaitJob(t, sh, ended).Checkpoint)
}

func TestACheckGetsTheStoreAndNoOtherSecret(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, append(secrets(), "NEO4J_PASSWORD=made-up")...)
	events := sh.OK("lubdub", "monitor", "--db", "fleet.db", "--once", "--pass-env", "LUBDUB_READ_TOKEN",
		"--check", `seen=echo "<$NEO4J_PASSWORD $LUBDUB_TOKEN $LUBDUB_READ_TOKEN $VENDOR_KEY>"; exit 2`)
	assert.Contains(t, events, "<[NEO4J_PASSWORD]  [LUBDUB_READ_TOKEN] [VENDOR_KEY]>")
}
