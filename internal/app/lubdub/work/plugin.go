package work

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/stream"
)

// HookRoute is where a command's socket answers the hook that asks for nudges.
const HookRoute = "/hook"

// ProgramVariable names this program for that hook. It is set only for a command that has the hook.
const ProgramVariable = "LUBDUB_PROGRAM"

// nudgePlugin is a plugin for Claude Code. Its one hook runs between a round of tools and the next model call.
var nudgePlugin = map[string]string{
	".claude-plugin/plugin.json": `{"name": "lubdub-work", "description": "Passes on the nudges of lubdub work"}`,
	"hooks/hooks.json": `{"hooks": {"PostToolBatch": [{"hooks": [
	{"type": "command", "command": "\"$LUBDUB_PROGRAM\" hook claude || true", "timeout": 5}]}]}}`,
}

// pluginEnv returns the variables that make Claude Code load nudgePlugin. Without them the run only goes without nudges.
func (c *Command) pluginEnv() []string {
	const variable = "CLAUDE_CODE_PLUGIN_DIRS"
	program, unknown := os.Executable()
	folder, err := installPlugin()
	if err = errors.Join(unknown, err); err != nil {
		c.warnedOfPlugin.Do(func() { c.Log.Warn("Claude Code will get no nudges", timing.ErrorAttrs(err)...) })
		return nil
	}
	folders := append(filepath.SplitList(os.Getenv(variable)), folder)
	return []string{ProgramVariable + "=" + program, variable + "=" + strings.Join(folders, string(filepath.ListSeparator))}
}

// installPlugin keeps out of the temporary folder, where an agent in a sandbox could change what the hook runs.
func installPlugin() (folder string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder = filepath.Join(cache, "lubdub", "claude-code")
	for name, content := range nudgePlugin {
		path := filepath.Join(folder, name)
		if found, _ := os.ReadFile(path); string(found) != content {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return folder, err
}

// withHook adds HookRoute, which passes a nudge on, or keeps a run that is being ended from calling its model once more.
func withHook(running context.Context, run *stream.Run, others http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != socket.Prefix+HookRoute || run == nil {
			others.ServeHTTP(w, r)
			return
		}
		const maxEvent = 64 << 10
		event, _ := io.ReadAll(io.LimitReader(r.Body, maxEvent)) // one that is cut has no calls
		hook := stream.ReadHook(event)
		answer := hook.Nudge(run.Nudge(hook))
		if running.Err() != nil {
			answer = hook.Stop(context.Cause(running).Error())
		}
		_ = json.NewEncoder(w).Encode(answer) // the hook may have given up
	})
}
