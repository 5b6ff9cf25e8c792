package shipped

import (
	"path/filepath"
	"runtime"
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
	sh = sh.With("PATH=" + bin + ":/usr/bin:/bin")

	// The folder has the other platforms' wheels too, here with no programs.
	sh.OK("cp", wheel, ".")
	for _, target := range []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"} {
		if target != runtime.GOOS+"/"+runtime.GOARCH {
			sh.OK("python3", inCheckout("scripts/wheel.py"), "v1.2.3", target, t.TempDir(), sh.Write("licenses", ""), ".")
		}
	}
	install, _, _ := strings.Cut(programtest.Block(t, guide, "--find-links"), "\n")
	sh.OK("sh", "-c", install)
	sh.OK("sh", "-c", "grep -q neo4j-go-driver venv/lib/*/site-packages/lubdub-1.2.3.dist-info/licenses/THIRD_PARTY_LICENSES.txt")

	sh.Write("worker.py", programtest.Block(t, guide, "def shout"))
	session := strings.Split(programtest.Block(t, guide, "worker.py &"), "\n")
	sh.Start("sh", "-c", "exec "+strings.Trim(session[0], "$ &"))
	asking := sh.With("LUBDUB_URL=" + sh.Start(bin+"/lubdub", "monitor", "--listen", "127.0.0.1:0").URL())
	assert.Equal(t, session[2]+"\n", asking.OK("sh", "-c", strings.TrimPrefix(session[1], "$ ")))
	programtest.Until(t, "the check to pass", func() bool { return sh.Run(bin+"/failover-check").Status == 0 })

	const stubs = `import lubdub, types
messages, search = [], str
def ask(_): return types.SimpleNamespace(usage={"input": 1}, query="dates")
`
	sh.OK(bin+"/python", "-c", stubs+programtest.Block(t, guide, "lubdub.turn("))
}

func TestWheelsVersionsSortAsTheirTagsDo(t *testing.T) {
	t.Parallel()
	programtest.Need(t, "python3", "-c", "import tomllib")
	ascending := [][2]string{
		{"3ff812d-dirty", "0+3ff812d.dirty"},
		{"1234567", "0+1234567"},
		{"v1.1.0", "1.1.0"},
		{"v1.1.0-dirty", "1.1.0+dirty"},
		{"v1.1.0-9-g3ff812d", "1.1.0.post9+g3ff812d"},
		{"v1.1.0-10-g0a1b2c3-dirty", "1.1.0.post10+g0a1b2c3.dirty"},
		{"v1.2.0-banana.1", "1.2.0.dev0+banana.1"},
		{"v1.2.0-dev.3-2-g3ff812d", "1.2.0.dev3+2.g3ff812d"},
		{"v1.2.0-alpha", "1.2.0a0"},
		{"v1.2.0-beta.2", "1.2.0b2"},
		{"v1.2.0-rc.2", "1.2.0rc2"},
		{"v1.2.0-rc.2-5-g3ff812d", "1.2.0rc2.post5+g3ff812d"},
		{"1.2.0-RC10", "1.2.0rc10"},
		{"v1.2.0", "1.2.0"},
		{"v1.2.0+build.7", "1.2.0+build.7"},
	}
	const convert = "import runpy, sys; print(*map(runpy.run_path(sys.argv[1])['python_version'], sys.argv[2:]))"
	argv, want := []string{"python3", "-c", convert, inCheckout("scripts/wheel.py")}, []string{}
	for _, row := range ascending {
		argv, want = append(argv, row[0]), append(want, row[1])
	}
	assert.Equal(t, want, strings.Fields(programtest.New(t).OK(argv...)))
}
