package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func init() { roles["busy-sidecar"] = playBusySidecar }

// playBusySidecar runs commands of its own beside the child, as the in-process monitor does.
func playBusySidecar(argv []string) int {
	child, err := StartChild(argv, ownStreams())
	if err != nil {
		return StartFailureStatus(err)
	}
	wrong := 0
	for range 50 {
		for _, cmd := range []interface{ Run() error }{
			Command(context.Background(), shell("sleep 600 & exit 3")),
			exec.Command("sh", "-c", "exit 3"),
		} {
			if StatusOf(cmd.Run()) != 3 {
				wrong++
			}
		}
	}
	fmt.Println(wrong, "statuses lost")
	return child.Wait().Status
}

// launchAsInit runs argv as PID 1 of a new namespace.
func launchAsInit(t *testing.T, argv []string) *program {
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	p, err := tryLaunch(t, argv, attr)
	if err != nil {
		t.Skipf("SKIPPED, NOT TESTED AS PID 1: cannot create a PID namespace: %v", err)
	}
	return p
}

// orphanMaker ends with 9 once its orphans are reaped: kill -0 succeeds on a zombie.
const orphanMaker = `
	orphans=$(for i in 1 2 3 4 5 6 7 8; do sleep 0.1 & echo $!; done)
	for pid in $orphans; do while kill -0 "$pid" 2>/dev/null; do sleep 0.02; done; done
	exit 9`

func TestInitReapsOrphans(t *testing.T) {
	p := launchAsInit(t, sidecarOf(t, shell(`echo "parent $PPID"`+orphanMaker)))
	p.expect("parent 1")
	p.expect("child exited with status 9, asked=false")
	assert.Equal(t, 9, StatusOf(p.Wait()))
}

func TestInitReapsOrphansOfACommand(t *testing.T) {
	p := launchAsInit(t, append(self(t, "worker"), shell(orphanMaker)...))
	assert.Equal(t, "started\n", p.rest())
	assert.Equal(t, 9, StatusOf(p.Wait()))
}

func TestInitLeavesTheStatusesOfItsOwnCommands(t *testing.T) {
	p := launchAsInit(t, append(self(t, "busy-sidecar"), shell("while :; do (true &); sleep 0.01; done")...))
	p.expect("0 statuses lost")
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.Empty(t, p.rest())
	assert.Equal(t, 143, StatusOf(p.Wait()))
}
