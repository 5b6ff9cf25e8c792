package programtest_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestNothingThatACommandStartedOutlivesItsTest(t *testing.T) {
	for name, killed := range map[string]bool{"ended by the shell": false, "killed by the test": true} {
		var orphan ps.Process
		t.Run(name, func(t *testing.T) {
			parent := programtest.New(t).Start("sh", "-c", "trap '' TERM; sleep 60 >/dev/null 2>&1 & trap - TERM; echo $!; wait")
			parent.Await("\n")
			pid, err := strconv.Atoi(strings.TrimSpace(parent.Stdout()))
			require.NoError(t, err)
			orphan, err = ps.Live(pid)
			require.NoError(t, err)
			if killed {
				parent.Signal(syscall.SIGKILL)
				parent.Wait()
				assert.False(t, orphan.HasEnded(), "a signal is for the one process")
			}
		})
		assert.True(t, orphan.PID == 0 || orphan.HasEnded(), name) // -short starts none
	}
}
