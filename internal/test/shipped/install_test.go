//go:build unix

package shipped

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

const module = "github.com/lubdub-go/lubdub"

// mainJob beats, adds, claims, completes and checks, with the programs in bin.
func mainJob(t *testing.T, bin string) {
	sh := programtest.New(t, "PATH=")
	lubdub := filepath.Join(bin, "lubdub")
	sh.OK(filepath.Join(bin, "heartbeat-writer"), "--agents", "writer", "--once")
	sh.OK(lubdub, "task", "add", "work", "--to", "writer", "--id", "job")
	claimed := programtest.JSON[task](sh, lubdub, "claim", "writer")
	sh.OK(lubdub, "complete", claimed.ID, "--token", strconv.Itoa(claimed.Token), "--result", "done")
	assert.Equal(t, "completed", programtest.JSON[task](sh, lubdub, "task", "show", "job").Status)
	assert.Contains(t, sh.OK(filepath.Join(bin, "failover-check")), "healthy")
}

func TestInstallingFromAClone(t *testing.T) {
	t.Parallel()
	need(t, "git")
	if _, err := os.Stat(inCheckout(".git")); err != nil {
		t.Skip("SKIPPED: this is not a git checkout")
	}
	sh := programtest.New(t)
	bin := filepath.Join(sh.Dir, "bin")
	sh.OK("git", "clone", "--quiet", "--depth=1", "file://"+programtest.Root(), "clone")
	compile(t, sh.With("GOBIN="+bin), "go", "-C", "clone", "install", "./cmd/...")
	mainJob(t, bin)
}

// buildConsumer builds a program of testdata/ in a module of its own.
func buildConsumer(t *testing.T, name string) (binary string) {
	sh := programtest.New(t)
	sh.Write("main.go", read(t, filepath.Join("testdata", name, "main.go")))
	sh.Write("go.sum", read(t, inCheckout("go.sum"))) // spares a trip to the checksum database
	sh.OK("go", "mod", "init", "example.com/"+name)
	sh.OK("go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+programtest.Root())
	compile(t, sh, "go", "build", "-mod=mod", "-buildvcs=false", "-o", name)
	return filepath.Join(sh.Dir, name)
}

func TestAnotherModuleDoesTheMainJob(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "done: work\nok\n", programtest.New(t).OK(buildConsumer(t, "mainjob")))
}

func TestAnAgentOnNeo4jLinksNothingElse(t *testing.T) {
	t.Parallel()
	agent := buildConsumer(t, "lean")
	info, err := buildinfo.ReadFile(agent)
	require.NoError(t, err)
	assert.Contains(t, info.String(), "neo4j-go-driver")
	for _, dependency := range info.Deps {
		assert.NotRegexp(t, "sqlite|modernc|prometheus|spf13|huma", dependency.Path)
	}

	t.Run("and works", func(t *testing.T) {
		sh := programtest.New(t, storetest.Neo4j(t).Env()...)
		sh.OK("lubdub", "task", "add", "work", "--to", "writer", "--id", "job")
		sh.OK(agent)
		assert.Equal(t, "completed", showJob(sh).Status)
	})
}

func TestInstallingFromARelease(t *testing.T) {
	t.Parallel()
	if !inCI() && os.Getenv("LUBDUB_TEST_RELEASE") == "" {
		t.Skip("SKIPPED: a release recompiles every dependency; set LUBDUB_TEST_RELEASE=1")
	}
	name := "lubdub_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	sh := programtest.New(t, "RELEASE_TARGETS="+runtime.GOOS+"/"+runtime.GOARCH, "SOURCE_DATE_EPOCH=1700000000")
	release := func(dir, umask string) (sums string) {
		compile(t, sh.With("RELEASE_DIR="+dir), "sh", "-c", `umask "$1" && "$0" v1.2.3`, inCheckout("scripts/release.sh"), umask)
		return read(t, filepath.Join(sh.Dir, dir, "SHA256SUMS"))
	}
	sums := release("first", "022")
	archive := filepath.Join(sh.Dir, "first", name+".tar.gz")
	wheels, err := filepath.Glob(filepath.Join(sh.Dir, "first", "lubdub-1.2.3-*.whl"))
	require.NoError(t, err)
	require.Len(t, wheels, 1)
	sum := func(path string) string {
		return fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, path))), filepath.Base(path))
	}
	assert.Equal(t, sum(archive)+sum(wheels[0]), sums)
	t.Run("the wheel alone", func(t *testing.T) { followThePythonGuide(t, wheels[0]) })
	assert.Equal(t, sums, release("second", "077"), "a release is reproducible")

	sh.OK("tar", "-xzf", archive)
	bin := filepath.Join(sh.Dir, name)
	licenses := read(t, filepath.Join(bin, "THIRD_PARTY_LICENSES.txt"))
	for _, program := range programs {
		path := filepath.Join(bin, program)
		assert.Contains(t, sh.OK(path, "--version"), "v1.2.3")
		info, err := buildinfo.ReadFile(path)
		require.NoError(t, err)
		assert.Subset(t, info.Settings, []debug.BuildSetting{{Key: "CGO_ENABLED", Value: "0"}, {Key: "-trimpath", Value: "true"}})
		for _, linked := range info.Deps {
			assert.True(t, strings.Contains(licenses, "== "+linked.Path+" "+linked.Version+": "), linked.Path)
		}
		for _, file := range []string{"bash/" + program, "zsh/_" + program, "fish/" + program + ".fish"} {
			assert.FileExists(t, filepath.Join(bin, "completions", file))
		}
	}
	assert.FileExists(t, filepath.Join(bin, "integrations", "openclaw", "openclaw.plugin.json"))
	mainJob(t, bin)

	programtest.Need(t, "node", "--version")
	plugin := filepath.Join(bin, "integrations", "openclaw", "index.js")
	assert.Equal(t, "lubdub\n", sh.OK("node", "-e", "import(process.argv[1]).then((m) => console.log(m.default.id))", plugin))
}

func TestAReleaseRefusesBadInput(t *testing.T) {
	t.Parallel()
	need(t, "bash")
	sh := programtest.New(t, "RELEASE_DIR=out")
	for said, result := range map[string]programtest.Result{
		"'v1/../2' is not a version": sh.Run(inCheckout("scripts/release.sh"), "v1/../2"),
		"'plan9/386' is not a target": sh.With("RELEASE_TARGETS=linux/amd64 plan9/386").Run(
			inCheckout("scripts/release.sh"), "v1"),
	} {
		assert.Equal(t, 2, result.Status)
		assert.Contains(t, result.Stderr, said)
	}
	assert.NoDirExists(t, filepath.Join(sh.Dir, "out"))
}

func TestCompletionsOfferEveryFlag(t *testing.T) {
	t.Parallel()
	for shell, offer := range map[string]string{
		"bash": `. bash/NAME && complete -p NAME`,
		"zsh":  `_arguments() { print -l -- "$@" }; . zsh/_NAME`,
		"fish": `source fish/NAME.fish; and complete --do-complete 'NAME --'`,
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			need(t, "bash", shell)
			sh := programtest.New(t)
			sh = sh.With("HOME=" + sh.Dir)
			sh.OK(inCheckout("scripts/completions.sh"), programtest.Bin(t), ".")
			for _, program := range []string{"heartbeat-writer", "failover-check"} {
				offered := sh.OK(shell, "-c", strings.ReplaceAll(offer, "NAME", program))
				for _, flag := range flagsOf(sh, program) {
					assert.Regexp(t, flag+`[\s'\[]`, offered)
				}
			}
		})
	}
}
