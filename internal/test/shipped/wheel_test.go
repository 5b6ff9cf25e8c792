package shipped

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// followThePythonGuide has nothing of lubdub's on its PATH but what the wheel has installed.
func followThePythonGuide(t *testing.T, wheel string) {
	const guide = "docs/guides/python.md"
	sh := programtest.New(t)
	sh.OK("python3", "-m", "venv", "venv")
	bin := filepath.Join(sh.Dir, "venv", "bin")
	sh.OK(bin+"/pip", "install", "--no-index", wheel)
	sh = sh.With("PATH=" + bin + ":/usr/bin:/bin")

	sh.Write("worker.py", programtest.Block(t, guide, "def shout"))
	session := strings.Split(programtest.Block(t, guide, "worker.py &"), "\n")
	sh.Start("sh", "-c", "exec "+strings.Trim(session[0], "$ &"))
	asking := sh.With("LUBDUB_URL=" + sh.Start(bin+"/lubdub", "monitor", "--listen", "127.0.0.1:0").URL())
	assert.Equal(t, session[2]+"\n", asking.OK("sh", "-c", strings.TrimPrefix(session[1], "$ ")))
	programtest.Until(t, "the check to pass", func() bool { return sh.Run(bin+"/failover-check").Status == 0 })

	const stubs = "import lubdub\nmessage, plan, search = 'hi', str, str\n"
	sh.OK(bin+"/python", "-c", stubs+programtest.Block(t, guide, "lubdub.turn("))
}
