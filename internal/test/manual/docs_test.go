package manual

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func pages(t *testing.T) []string {
	t.Helper()
	found := []string{"README.md", "CHANGELOG.md", "examples/README.md"}
	for _, pattern := range []string{"docs/*.md", "docs/guides/*.md", "docs/reference/*.md"} {
		matches, err := fs.Glob(os.DirFS(programtest.Root()), pattern)
		require.NoError(t, err)
		require.NotEmpty(t, matches)
		found = append(found, matches...)
	}
	return found
}

func TestEveryCommandThatIsShownExists(t *testing.T) {
	t.Parallel()
	helps := programtest.New(t).Helps()
	texts := map[string]string{}
	for command, help := range helps {
		_, examples, found := strings.Cut(help, "Examples:\n")
		assert.True(t, found, "%s has no examples", command)
		texts[command], _, _ = strings.Cut(examples, "\n\n")
	}
	for _, page := range pages(t) {
		code := regexp.MustCompile("`[^`\n]+`").FindAllString(programtest.Page(t, page), -1)
		texts[page] = strings.Join(append(code, programtest.Blocks(t, page)...), "\n")
	}

	invocation := regexp.MustCompile("(?m)(?:^|[ (`])((?:heartbeat-writer|failover-check|lubdub) [^\n`#|&;)]*)")
	checked := 0
	for source, text := range texts {
		for _, match := range invocation.FindAllStringSubmatch(text, -1) {
			for part := range strings.SplitSeq(match[1], " -- ") {
				checked++
				assertExists(t, helps, source, strings.Fields(part))
			}
		}
	}
	assert.Greater(t, checked, 100)
}

func assertExists(t *testing.T, helps map[string]string, source string, words []string) {
	t.Helper()
	if len(words) == 0 || helps[words[0]] == "" {
		return // the command that a sidecar or a worker runs
	}
	command, rest := words[0], words[1:]
	for len(rest) > 0 && helps[command+" "+rest[0]] != "" {
		command, rest = command+" "+rest[0], rest[1:]
	}
	// Before a path, the word is the name of a user or a group. "lubdub stopped" begins the proxy's refusal.
	if len(rest) > 0 && strings.Contains(helps[command], "[command]") && !strings.Contains(rest[0], "/") && rest[0] != "stopped" {
		assert.Regexp(t, `^(-|completion$)`, rest[0], "%s: %s has no such verb", source, command)
	}
	for _, word := range rest {
		if name := regexp.MustCompile(`^--[a-z0-9-]+`).FindString(word); name != "" {
			assert.Contains(t, programtest.Flags(helps[command]), name, "%s: %s", source, command)
		}
	}
}

func TestTheManualIsComplete(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	for command, help := range sh.Helps() {
		if !strings.Contains(help, "[command]") {
			assert.True(t, strings.Contains(programtest.Page(t, "docs/reference/commands.md"), command), command)
		}
		if !strings.Contains(command, " ") {
			assert.Regexp(t, "^"+command+` \S+\n$`, sh.OK(command, "--version"))
		}
	}
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(programtest.Page(t, "pkg/fleet/event.go"), -1)
	require.NotEmpty(t, codes)
	for _, code := range codes {
		assert.True(t, strings.Contains(programtest.Page(t, "docs/reference/runbook.md"), "\n## "+code[1]+"\n"), code[1])
	}
	for _, reason := range records.Reasons() {
		assert.True(t, strings.Contains(programtest.Page(t, "docs/reference/tasks.md"), "`"+string(reason)+"`"), reason)
	}
	for _, page := range pages(t) {
		assert.True(t, page == "README.md" || strings.Contains(programtest.Page(t, "README.md"), "("+page+")"), page)
	}
}

func TestTheVariablesAreThoseThatAreDocumented(t *testing.T) {
	t.Parallel()
	variable := regexp.MustCompile(`\b(?:LUBDUB|NEO4J)_[A-Z_]+`)
	sources := programtest.New(t).OK("go", "-C", programtest.Root(), "list", "-buildvcs=false", "-deps", "-f",
		`{{if .Module}}{{if .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}{{end}}`, "./cmd/...")
	var used []string
	for path := range strings.FieldsFuncSeq(sources, func(r rune) bool { return r == '\n' }) {
		if strings.Contains(path, "/doctor/") {
			continue // it names the variables that people set by mistake
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		used = append(used, variable.FindAllString(strings.ReplaceAll(string(text), `\n`, " "), -1)...)
	}
	set := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	assert.Equal(t, set(used), set(variable.FindAllString(programtest.Page(t, "docs/reference/configuration.md"), -1)))
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`).FindAllStringSubmatch(programtest.Page(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(filepath.Join(programtest.Root(), target))
			if assert.NoError(t, err, page) && link[2] != "" {
				heading := regexp.MustCompile("(?im)^#+ `?" + strings.ReplaceAll(link[2][1:], "-", `\W+`) + "`?$")
				assert.True(t, heading.MatchString(programtest.Page(t, target)), "%s: %s", page, link[0])
			}
		}
	}
}

func TestTheREADMEsCheckPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	script, shown := programtest.Session(t, "README.md")
	sidecar, check, _ := strings.Cut(script, "&\n")
	sh.Start("sh", "-c", "exec "+sidecar)
	sh.OK("failover-check", "--wait", "1m")
	ageless := func(text string) string { return regexp.MustCompile(`\d[\d.]*m?s +`).ReplaceAllString(text, "AGE ") }
	assert.Equal(t, ageless(shown), ageless(sh.OK("sh", "-c", check)))
}

func TestTheREADMEsCodeIsTheCheckedExample(t *testing.T) {
	t.Parallel()
	flat := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	shown := func(page, text string) string { return flat(programtest.Block(t, page, text)) }
	assert.Contains(t, flat(programtest.Page(t, "pkg/store/example_test.go")), shown("README.md", "store.FromEnv"))
}

func TestTheREADMEsSupervisedAgentRuns(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	script := strings.Replace(programtest.Block(t, "README.md", "lubdub delegate"), "127.0.0.1:8000", free.Addr().String(), 1)
	assert.Contains(t, programtest.New(t).OK("bash", "-ec", "trap 'kill $(jobs -p); wait' EXIT\n"+script), "HELLO")
}

func TestTheScriptOfTheCommandsPageRuns(t *testing.T) {
	t.Parallel()
	script := programtest.Block(t, "docs/reference/commands.md", "Count the pages")
	assert.Regexp(t, `results +12`, programtest.New(t).OK("sh", "-ec", script))
}

func TestTheArchitectureNamesEveryPackage(t *testing.T) {
	t.Parallel()
	folders, err := os.ReadDir(filepath.Join(programtest.Root(), "internal"))
	require.NoError(t, err)
	var present []string
	for _, folder := range folders {
		present = append(present, "`"+folder.Name()+"/`")
	}
	_, table, _ := strings.Cut(programtest.Page(t, "docs/architecture.md"), "| Layer |")
	assert.ElementsMatch(t, present, regexp.MustCompile("`\\w+/`").FindAllString(table, -1))
}
