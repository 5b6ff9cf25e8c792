//go:build unix

package shipped

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// job has the keys of launchd.plist(5) that the samples use. launchd would ignore a misspelt one.
type job struct {
	Label, WorkingDirectory, ProcessType string
	StandardOutPath, StandardErrorPath   string
	ProgramArguments                     []string
	EnvironmentVariables                 map[string]string
	RunAtLoad, KeepAlive                 bool
	ExitTimeOut                          int
}

// startJob runs a sample as launchd would: with its own variables and HOME, and no others.
func startJob(t *testing.T, sh *programtest.Shell, label string) *programtest.Process {
	const toJSON = "import json, plistlib, sys; json.dump(plistlib.load(open(sys.argv[1], 'rb')), sys.stdout)"
	local := strings.NewReplacer("/Users/YOU", sh.Dir, "/usr/local/bin", programtest.Bin(t), ":8000", ":0")
	decoder := json.NewDecoder(strings.NewReader(
		local.Replace(sh.OK("python3", "-c", toJSON, inCheckout("deploy/launchd/"+label+".plist")))))
	decoder.DisallowUnknownFields()
	var j job
	require.NoError(t, decoder.Decode(&j))
	require.Equal(t, label, j.Label)

	launchd := sh.With()
	launchd.Dir, launchd.Env = j.WorkingDirectory, []string{"HOME=" + sh.Dir}
	for name, value := range j.EnvironmentVariables {
		launchd.Env = append(launchd.Env, name+"="+value)
	}
	return launchd.Start(j.ProgramArguments...)
}

// atHome returns a shell whose store is the one that a service finds through HOME.
func atHome(t *testing.T) *programtest.Shell {
	sh := programtest.New(t)
	return sh.With("HOME="+sh.Dir, "XDG_STATE_HOME=", "LUBDUB_LOCK_DIR=")
}

func TestTheLaunchdJobsDoTheMainJob(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	sh := atHome(t)
	require.NoError(t, os.Mkdir(filepath.Join(sh.Dir, "agents"), 0o700))
	sh.Write("agents/writer", "#!/bin/sh\nwc -w\n")
	agent, monitor := startJob(t, sh, "lubdub.agent.writer"), startJob(t, sh, "lubdub.monitor")

	sh.OK("lubdub", "task", "add", "Count these words", "--to", "writer", "--id", "job")
	programtest.Until(t, "the task", func() bool { return showJob(sh).Status == "completed" })
	sh.OK("failover-check", "--require-monitor", "--wait", "80s")
	assert.Equal(t, http.StatusOK, httpStatus(t, addressOf(t, monitor), "/"))
	locks, err := filepath.Glob(filepath.Join(sh.Dir, ".local/state/lubdub/lubdub-*/*"))
	require.NoError(t, err)
	assert.NotEmpty(t, locks, "the locks are outside the temporary folder")

	for _, p := range []*programtest.Process{agent, monitor} {
		p.Signal(syscall.SIGTERM)
		assert.Zero(t, p.Wait().Status)
	}
}

func TestOpenClawsServiceWrapsOnlyItsGateway(t *testing.T) {
	t.Parallel()
	sh := atHome(t)
	sh.OK("mkdir", "-p", ".openclaw", ".local/bin")
	sh.OK("ln", "-s", filepath.Join(programtest.Bin(t), "heartbeat-writer"), ".local/bin/")
	sh.Write(".openclaw/openclaw.json", `{"agents": {"entries": {"main": {}}}}`)
	sh.Write(".local/bin/openclaw", "#!/bin/sh\necho \"openclaw $* ${LUBDUB_SOCKET:+with a socket}.\"\nexit 7\n")
	_, port, _ := strings.Cut(closedAddress(t), ":")
	sh = sh.With("PATH=/usr/bin:/bin", "OPENCLAW_GATEWAY_PORT="+port)
	wrapper := inCheckout("deploy/openclaw-service.sh")

	gateway := sh.Run(wrapper, "gateway", "--port", port)
	assert.Contains(t, gateway.Stdout, "openclaw gateway --port "+port+" with a socket.")
	assert.Equal(t, 7, gateway.Status, "the service sees the gateway's own status")
	assert.Equal(t, "openclaw node run .\n", sh.Run(wrapper, "node", "run").Stdout)
}
