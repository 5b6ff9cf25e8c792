package openclaw_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// The tests with a real gateway are in internal/test/runtimes.
func TestThePluginsLogic(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a few seconds")
	}
	programtest.Need(t, "node", "-e", `process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)`)
	files, err := filepath.Glob("*.test.js")
	require.NoError(t, err)
	require.NotEmpty(t, files)

	output, err := exec.CommandContext(t.Context(), "node", append([]string{"--test"}, files...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
