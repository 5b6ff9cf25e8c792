//go:build unix

package shipped

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(inCheckout(pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths
}

func TestEntrypointsPassShellcheckAsPOSIX(t *testing.T) {
	t.Parallel()
	need(t, "shellcheck")
	programtest.New(t).OK(append([]string{"shellcheck", "--shell=sh"}, glob(t, "deploy/*.sh")...)...)
}

func TestTheWorkflowPassesActionlint(t *testing.T) {
	t.Parallel()
	need(t, "actionlint")
	programtest.New(t).OK("actionlint", inCheckout("deploy/github/deploy.yml"))
}

func TestUnitsPassSystemdAnalyze(t *testing.T) {
	t.Parallel()
	need(t, "systemd-analyze")
	sh := programtest.New(t)
	argv := []string{"systemd-analyze", "verify", "--man=no", "--recursive-errors=no"}
	for _, unit := range glob(t, "deploy/systemd/*.service") {
		// It checks that the programs are there.
		installed := strings.ReplaceAll(read(t, unit), "/usr/local/bin", programtest.Bin(t))
		path := filepath.Join(sh.Dir, filepath.Base(unit))
		require.NoError(t, os.WriteFile(path, []byte(installed), 0o644))
		argv = append(argv, path)
	}
	result := sh.Run(argv...)
	assert.Zero(t, result.Status, result.Stderr)
	assert.NotContains(t, result.Stderr, sh.Dir, "an unknown key is only a warning")
}

func TestComposeIsValidAndClosed(t *testing.T) {
	t.Parallel()
	compose := []string{"docker", "compose"}
	if exec.Command("docker", "compose", "version").Run() != nil {
		need(t, "docker-compose")
		compose = []string{"docker-compose"}
	}
	config := append(compose, "--env-file", os.DevNull, "--file", inCheckout("deploy/compose.yaml"), "config", "--format", "json")
	sh := programtest.New(t, "NEO4J_PASSWORD=a-long-password", "LUBDUB_TOKEN=token")

	var project struct {
		Services map[string]struct {
			Build *struct{ Context, Dockerfile string }
			Ports []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(sh.OK(config...)), &project))
	require.Len(t, project.Services, 3)
	for name, service := range project.Services {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		if service.Build != nil {
			assert.FileExists(t, filepath.Join(service.Build.Context, service.Build.Dockerfile))
		}
	}
	for _, secret := range []string{"NEO4J_PASSWORD", "LUBDUB_TOKEN"} {
		result := sh.With(secret + "=").Run(config...)
		assert.NotZero(t, result.Status, "%s has no default", secret)
		assert.Contains(t, result.Stderr, secret)
	}
}

func TestManifestsFitKubernetesTypes(t *testing.T) {
	t.Parallel()
	sh, module := programtest.New(t), inCheckout("internal/test/shipped/kubecheck")
	if sh.Run("go", "-C", module, "list", "-deps", ".").Status != 0 {
		lacking(t, "the module k8s.io/api")
	}
	check := []string{"go", "-C", module, "run", "."}
	compile(t, sh, slices.Concat(check, glob(t, "deploy/kubernetes/*.yaml"))...)

	misspelt := strings.Replace(read(t, inCheckout("deploy/kubernetes/agent.yaml")), "livenessProbe", "livenessprobe", 1)
	result := sh.Run(append(check, sh.Write("misspelt.yaml", misspelt))...)
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "livenessprobe")
}

func TestTheBuildContextHasEverySource(t *testing.T) {
	t.Parallel()
	needed := strings.Fields(programtest.New(t).OK("go", "-C", programtest.Root(), "list", "-deps",
		"-f", "{{if and .Module .Module.Main}}{{slice .ImportPath (len .Module.Path)}}{{end}}", "./cmd/..."))
	for line := range strings.Lines(read(t, inCheckout("deploy/Dockerfile"))) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "COPY" && words[1] != "." &&
			!strings.HasPrefix(words[1], "--from") {
			for _, source := range words[1 : len(words)-1] {
				assert.Len(t, glob(t, source), 1)
				needed = append(needed, "/"+source)
			}
		}
	}
	rules := strings.Split(read(t, inCheckout(".dockerignore")), "\n")
	for _, path := range needed {
		assert.True(t, slices.ContainsFunc(rules, func(rule string) bool {
			kept, isException := strings.CutPrefix(rule, "!")
			return isException && strings.HasPrefix(path+"/", "/"+kept+"/")
		}), ".dockerignore leaves out %s", path)
	}
}
