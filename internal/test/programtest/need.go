package programtest

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
)

// Need skips the test unless a command that tries an outside tool succeeds. With CI=true it fails instead.
func Need(t testing.TB, tool string, args ...string) {
	t.Helper()
	output, err := exec.Command(tool, args...).CombinedOutput()
	if err == nil {
		return
	}
	giveUp := t.Skipf
	if os.Getenv("CI") == "true" {
		giveUp = t.Fatalf
	}
	giveUp("this test needs %s: %v\n%sRun scripts/install-tools.sh.", tool, err, output)
}

// URL waits for a monitor that was given --listen to start, and returns its address.
func (p *Process) URL() string {
	p.t.Helper()
	p.Await("monitor started")
	return regexp.MustCompile(`http://[\d.]+:\d+`).FindString(p.Stderr())
}
