// Package runtimes tests lubdub against real agent runtimes, with a fake model on loopback.
//
// Its tests skip unless LUBDUB_TEST_RUNTIMES names the folder that scripts/install-runtimes.sh
// has filled. scripts/test-runtimes.sh does all of that.
package runtimes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// Rig is a shell whose runtimes know only a fresh home, made-up keys and the fake model.
// lubdub's programs, node, openclaw, claude, codex and python are on its PATH.
type Rig struct {
	*programtest.Shell
	Model *fakemodel.Server
	Home  string

	t         testing.TB
	installed string
}

// New returns a Rig with extra variables, such as a store's. Without the runtimes it skips t.
func New(t testing.TB, env ...string) *Rig {
	t.Helper()
	installed := os.Getenv("LUBDUB_TEST_RUNTIMES")
	if installed == "" {
		t.Skip(`LUBDUB_TEST_RUNTIMES is unset. Run scripts/test-runtimes.sh, or first: eval "$(scripts/install-runtimes.sh)"`)
	}
	r := &Rig{Shell: programtest.New(t), Model: fakemodel.Start(t), t: t, installed: installed}
	r.Home = filepath.Join(r.Dir, "home")
	r.Env = append(Env(installed, programtest.Bin(t), r.Home, r.Model.URL), env...)
	r.WriteHome(".codex/config.toml", fmt.Sprintf(codexConfig, r.Model.URL))
	return r
}

// Env is all of a runtime's environment, given the folders of the runtimes and of lubdub's programs.
func Env(installed, programs, home, modelURL string) []string {
	path := slices.Concat([]string{programs}, folders(installed), []string{"/usr/local/bin", "/usr/bin", "/bin"})
	return []string{
		"PATH=" + strings.Join(path, ":"), "HOME=" + home, "LANG=C.UTF-8", "TZ=UTC",
		"OPENAI_BASE_URL=" + modelURL + "/v1", "OPENAI_API_KEY=made-up",
		"ANTHROPIC_BASE_URL=" + modelURL, "ANTHROPIC_API_KEY=made-up",
		"GOOGLE_GEMINI_BASE_URL=" + modelURL, "GEMINI_API_KEY=made-up", "OPENAI_AGENTS_DISABLE_TRACING=1",
		"DO_NOT_TRACK=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "LANGSMITH_TRACING=false", "PYTHONDONTWRITEBYTECODE=1",
		"OPENCLAW_DISABLE_BONJOUR=1", "OPENCLAW_NO_AUTO_UPDATE=1", "OPENCLAW_OFFLINE=1", "OPENCLAW_SKIP_CHANNELS=1",
	}
}

func folders(installed string) []string {
	return []string{installed + "/node/bin", installed + "/npm/node_modules/.bin", installed + "/python/bin"}
}

// Path returns where a runtime is. The first word of a command needs it, since Go searches the test's own PATH.
func (r *Rig) Path(program string) string {
	r.t.Helper()
	for _, folder := range folders(r.installed) {
		path := filepath.Join(folder, program)
		_, err := os.Stat(path)
		if err == nil {
			return path
		}
	}
	require.FailNow(r.t, "run scripts/install-runtimes.sh again", "%s is not under %s", program, r.installed)
	return ""
}

// WriteHome makes a file under the home folder, and returns its path.
func (r *Rig) WriteHome(name, content string) string {
	r.t.Helper()
	path := filepath.Join(r.Home, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(r.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

const codexConfig = `model = "fake"
model_provider = "fake"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { apps = false, plugins = false, remote_plugin = false, daemon_updates = false, in_app_updates = false }
model_providers.fake = { name = "fake", base_url = "%s/v1", env_key = "OPENAI_API_KEY", wire_api = "responses" }
`
