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

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(programtest.Root(), path))
	require.NoError(t, err)
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	found, err := fs.Glob(os.DirFS(programtest.Root()), "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, found)
	return append(found, "README.md", "examples/README.md")
}

var fenced = regexp.MustCompile("(?ms)^```\\w*\n(.*?)^```")

// block returns the code block of a page that has text in it.
func block(t *testing.T, page, text string) string {
	t.Helper()
	for _, match := range fenced.FindAllStringSubmatch(read(t, page), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	require.FailNow(t, "no such block", "%s: %s", page, text)
	return ""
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
		text := read(t, page)
		code := regexp.MustCompile("`[^`\n]+`").FindAllString(fenced.ReplaceAllString(text, ""), -1)
		texts[page] = strings.Join(append(code, fenced.FindAllString(text, -1)...), "\n")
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
	// Before a path, the word is the name of a user or a group.
	if len(rest) > 0 && strings.Contains(helps[command], "[command]") && !strings.Contains(rest[0], "/") {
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
			assert.True(t, strings.Contains(read(t, "docs/commands.md"), command), command)
		}
		if !strings.Contains(command, " ") {
			assert.Regexp(t, "^"+command+` \S+\n$`, sh.OK(command, "--version"))
		}
	}
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(read(t, "pkg/fleet/event.go"), -1)
	require.NotEmpty(t, codes)
	for _, code := range codes {
		assert.True(t, strings.Contains(read(t, "docs/runbook.md"), "\n## "+code[1]+"\n"), code[1])
	}
	for _, reason := range records.Reasons() {
		assert.True(t, strings.Contains(read(t, "docs/concepts.md"), "`"+string(reason)+"`"), reason)
	}
	for _, page := range pages(t) {
		assert.True(t, page == "README.md" || strings.Contains(read(t, "README.md"), "("+page+")"), page)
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
	assert.Equal(t, set(used), set(variable.FindAllString(read(t, "docs/configuration.md"), -1)))
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(filepath.Join(programtest.Root(), target))
			if assert.NoError(t, err, page) && link[2] != "" {
				heading := regexp.MustCompile("(?im)^#+ `?" + strings.ReplaceAll(link[2][1:], "-", `\W+`) + "`?$")
				assert.True(t, heading.MatchString(read(t, target)), "%s: %s", page, link[0])
			}
		}
	}
}

func TestTheREADMEsCheckPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sidecar, _, _ := strings.Cut(block(t, "README.md", "heartbeat-writer --agents main,writer"), "\n")
	sh.Start(strings.Fields(sidecar)...)
	sh.OK("failover-check", "--wait", "1m")
	ageless := func(text string) string { return regexp.MustCompile(`\d[\d.]*m?s +`).ReplaceAllString(text, "AGE ") }
	assert.Equal(t, ageless(block(t, "README.md", "$ failover-check")), ageless("$ failover-check\n"+sh.OK("failover-check")))
}

func TestTheREADMEsCodeIsTheCheckedExample(t *testing.T) {
	t.Parallel()
	flat := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	assert.Contains(t, flat(read(t, "pkg/store/example_test.go")), flat(block(t, "README.md", "store.FromEnv")))
}

func TestTheREADMEsSupervisedAgentRuns(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	script := strings.Replace(block(t, "README.md", "lubdub delegate"), "127.0.0.1:8000", free.Addr().String(), 1)
	assert.Contains(t, programtest.New(t).OK("bash", "-ec", "trap 'kill $(jobs -p); wait' EXIT\n"+script), "HELLO")
}

func TestTheScriptOfTheCommandsPageRuns(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `results +12`, programtest.New(t).OK("sh", "-ec", block(t, "docs/commands.md", "Count the pages")))
}
