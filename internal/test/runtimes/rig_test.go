package runtimes_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
)

// When this fails, a runtime's new release has changed what it asks of a vendor, and lubdub is not at fault.
func TestCodingAgentsFollowTheFakeModel(t *testing.T) {
	for program, flags := range map[string][]string{
		"claude": {"--allowedTools=Bash", "-p"},
		"codex":  {"exec", "--skip-git-repo-check", "--sandbox=danger-full-access"},
	} {
		t.Run(program, func(t *testing.T) {
			rig := runtimes.New(t)
			prompt := fakemodel.Script{Command: "echo ran >mark", Answer: "Marked."}.String()

			require.Contains(t, rig.OK(append(append([]string{rig.Path(program)}, flags...), prompt)...), "Marked.")
			mark, err := os.ReadFile(filepath.Join(rig.Dir, "mark"))
			require.NoError(t, err)
			require.Equal(t, "ran\n", string(mark))
		})
	}
}
