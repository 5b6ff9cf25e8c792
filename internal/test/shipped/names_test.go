//go:build unix

package shipped

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// samples returns the text of the deployment files and of their page, by path.
func samples(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{
		"deploy/*.sh", "deploy/Dockerfile", "deploy/compose.yaml", "deploy/lubdub.cron",
		"deploy/github/*", "deploy/kubernetes/*", "deploy/systemd/*", "docs/reference/deployment.md", "docs/guides/deploy.md",
		"docs/reference/install.md", "docs/reference/sidecar.md", "deploy/launchd/*",
	} {
		for _, path := range glob(t, pattern) {
			texts[path] = read(t, path)
		}
	}
	return texts
}

func TestEveryVariableIsOneThatTheProgramsRead(t *testing.T) {
	t.Parallel()
	known := []string{"NEO4J_AUTH"} // the Neo4j image's
	quoted := regexp.MustCompile(`"((?:LUBDUB|NEO4J)_[A-Z_]+)"`)
	for _, top := range []string{"internal", "pkg"} {
		require.NoError(t, filepath.WalkDir(inCheckout(top), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, match := range quoted.FindAllStringSubmatch(read(t, path), -1) {
					known = append(known, match[1])
				}
			}
			return err
		}))
	}
	named := regexp.MustCompile(`\b(LUBDUB|NEO4J)_[A-Z_]+`)
	for path, text := range samples(t) {
		for _, variable := range named.FindAllString(text, -1) {
			assert.True(t, slices.Contains(known, variable), "%s names %s", path, variable)
		}
	}
}

var helpFlag = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`)

func flagsOf(sh *programtest.Shell, command ...string) (flags []string) {
	for _, match := range helpFlag.FindAllStringSubmatch(sh.OK(append(command, "--help")...), -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// A flag belongs to the command before it on its line. One that stands alone
// has to be some command's, or be listed here as another tool's.
func TestEveryFlagExists(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	loose := strings.Fields(`--its --reuid --regid --init-groups --no-new-privs --build-arg --tags --always --platform
		--from --start-period --build --from-file --system --user-group --now --ignore-missing
		--wrapper --force --no-index --find-links`)
	commands := map[string][]string{}
	for _, command := range []string{
		"heartbeat-writer", "failover-check",
		"lubdub monitor", "lubdub work", "lubdub task add", "lubdub delegate", "lubdub completion",
	} {
		commands[command] = flagsOf(sh, strings.Fields(command)...)
		loose = append(loose, commands[command]...)
	}

	token := regexp.MustCompile("heartbeat-writer|failover-check|lubdub[\", ]+(?:monitor|work|task add|delegate|completion)|" +
		"--[a-z][a-z-]*|-- |--[,\\]]|[`|;]")
	punctuation := regexp.MustCompile(`[", ]+`)
	checked := 0
	for path, text := range samples(t) {
		for line := range strings.Lines(text) {
			allowed := loose
			for _, word := range token.FindAllString(line, -1) {
				if flags, isCommand := commands[punctuation.ReplaceAllString(word, " ")]; isCommand {
					allowed = flags
				} else if len(word) > len("-- ") {
					checked++
					assert.True(t, slices.Contains(allowed, word), "%s has %s in: %s", path, word, line)
				} else {
					allowed = loose
				}
			}
		}
	}
	assert.Greater(t, checked, 30)
}
