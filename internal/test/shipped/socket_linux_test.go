package shipped

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestOnlyTheGatewaysUserCanReachTheSocket(t *testing.T) {
	t.Parallel()
	needRoot(t)
	need(t, "curl", "setpriv")
	const root, member, stranger = "0", "4001", "4002"
	for _, script := range []string{background, wrapper} {
		for _, group := range []string{"", member} {
			t.Run(script+" with the group "+group, func(t *testing.T) {
				t.Parallel()
				i := newImage(t, closedStore(t), "NEO4J_PASSWORD=secret", "GATEWAY_GROUP="+group)
				gateway := i.With("TMPDIR="+i.bin).Start(inCheckout("deploy/"+script),
					"sh", "-c", `echo "socket=$LUBDUB_SOCKET;"; exec sleep 600`)
				gateway.Await(";\n")
				socket := regexp.MustCompile(`socket=(.*);`).FindStringSubmatch(gateway.Stdout())[1]
				answers := func(user string) bool {
					reply, _ := exec.Command("setpriv", "--reuid", user, "--regid", user, "--clear-groups",
						"curl", "-s", "--unix-socket", socket, "http://sidecar/api/v1/sidecar").Output()
					return strings.Contains(string(reply), `"instance"`)
				}

				programtest.Until(t, "the socket", func() bool { return answers(root) })
				assert.Equal(t, group != "", answers(member))
				assert.False(t, answers(stranger))
			})
		}
	}
}

func TestEverySampleWithAChildRestartsIt(t *testing.T) {
	t.Parallel()
	for _, file := range []string{wrapper, "compose.yaml", "kubernetes/agent.yaml", "systemd/lubdub-agent@.service"} {
		find(t, file, `^[^#]*heartbeat-writer.* (--restart-hung)`)
	}
}

func TestEverySampleKeepsItsLocksThroughARestart(t *testing.T) {
	t.Parallel()
	assert.Equal(t, find(t, "Dockerfile", `^ENV LUBDUB_LOCK_DIR=(.*)`), find(t, "compose.yaml", `- locks:(.*)`))
	for _, pod := range []string{"kubernetes/agent.yaml", "kubernetes/monitor.yaml"} {
		assert.Equal(t, find(t, pod, `LUBDUB_LOCK_DIR, value: (.*)}`), find(t, pod, `name: locks, mountPath: (.*)}`))
	}
	for _, unit := range []string{"systemd/lubdub-agent@.service", "systemd/lubdub-monitor.service"} {
		assert.Equal(t, find(t, unit, `LUBDUB_LOCK_DIR=(.*)`), "/var/lib/"+find(t, unit, `^StateDirectory=(.*)`))
	}
}
