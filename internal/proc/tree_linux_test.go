package proc

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runaway starts a tool with a session of its own, no environment and no parent. It tidies up after SIGTERM.
const runaway = `(env -i setsid sh -c 'trap "sleep 0.2; echo tidied; exit" TERM
	echo ready; while :; do sleep 0.05; done' 2>/dev/null &); `

func init() { roles["restarter"] = playRestarter }

// playRestarter ends its child when a line is typed.
func playRestarter(argv []string) int {
	child, err := StartChild(argv, ChildOptions{Stdout: os.Stdout, Whole: true})
	if err != nil {
		return StartFailureStatus(err)
	}
	_, _ = fmt.Scanln()
	child.End(time.Second)
	fmt.Println("child", child.Wait())
	return 0
}

func TestARunawayEndsWithTheContext(t *testing.T) {
	cmd, output, cancel := startScript(t, runaway+"sleep 600")
	cancel()
	assert.Equal(t, 143, StatusOf(cmd.Wait()))
	assert.Equal(t, "tidied\n", output.rest())
}

func TestARunawayEndsWhenItsCommandExits(t *testing.T) {
	p := launch(t, append(self(t, "worker"), shell(runaway+"until [ -e "+t.TempDir()+"/../go ]; do sleep 0.05; done")...))
	p.next()
	p.next() // "started" and "ready", in either order
	require.NoError(t, os.Mkdir(t.TempDir()+"/../go", 0o700))
	assert.Equal(t, "tidied\n", p.rest())
	assert.NoError(t, p.Wait())
}

func TestARunawayGetsItsGraceWhenThisProgramIsKilled(t *testing.T) {
	p := launch(t, append(self(t, "worker"), shell(runaway+"sleep 600")...))
	p.next()
	p.next()
	require.NoError(t, p.Process.Kill())
	assert.Equal(t, "tidied\n", p.rest())
}

func TestAChildIsEndedWhole(t *testing.T) {
	t.Parallel()
	p := launch(t, append(self(t, "restarter"), shell(runaway+`trap '' TERM; echo deaf; exec sleep 600`)...))
	p.next()
	p.next()
	fmt.Fprintln(p.input)
	assert.Equal(t, "tidied\nchild was killed by SIGKILL\n", p.rest())
}
