package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
)

// hooks times what one event of a Claude Code session costs: a shell, lubdub, and a report to the sidecar.
func (l *lab) hooks(ctx context.Context) []row {
	const (
		target = 30 * time.Millisecond
		event  = `{"session_id": "s", "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "%d",
			"tool_input": {"command": "go test ./... -run %[1]d"}}`
	)
	l.wipe(ctx)
	var sides []side
	for i, s := range l.sites() {
		path := filepath.Join(l.folder, fmt.Sprint("socket", i))
		sidecar := start(l.program(s, "heartbeat-writer", "--agents", "main", "--socket", path))
		defer sidecar.kill()
		for range 100 {
			if _, err := socket.NewClient(path).Binding(ctx); err == nil {
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
		calls := 0
		sides = append(sides, timed(func() {
			calls++
			hook := exec.CommandContext(ctx, "/bin/sh", "-c", `test -z "$LUBDUB_SOCKET" || lubdub hook claude || true`)
			hook.Env = []string{"PATH=" + l.folder, socket.Variable + "=" + path}
			hook.Stdin = strings.NewReader(fmt.Sprintf(event, calls))
			if said := must(hook.CombinedOutput()); len(said) > 0 {
				check(fmt.Errorf("the hook said: %s", said))
			}
		}))
	}
	took := interleave(5, 101, sides...)
	return []row{{
		work: "A hook of Claude Code's", neo4j: show(took[0]), sqlite: show(took[1]),
		target: "under 30 ms", verdict: verdict(max(took[0], took[1]) < target, ""),
	}}
}
