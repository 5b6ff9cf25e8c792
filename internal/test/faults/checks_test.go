//go:build linux

package faults

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// These show that each check can fail, and that it passes what it has to.

func second(n int) time.Time { return time.Unix(1e9+int64(n), 0) }

// inTurn gives each operation a second to itself.
func inTurn(ops ...op) []op {
	for i := range ops {
		ops[i].Call, ops[i].Return = second(2*i), second(2*i+1)
	}
	return ops
}

func TestTheModelOfATask(t *testing.T) {
	do := func(v verb, token int64, text string, result outcome) op {
		o := op{Verb: v, Task: "t", Token: token, Outcome: result, Checkpoint: text}
		if v == complete {
			o.Checkpoint, o.Result = "", text
		}
		return o
	}
	added, released, claimed := do(add, 0, "", stored), do(release, 0, "", stored), do(claim, 1, "", stored)
	found := func(status fleet.TaskStatus, token int64, result string) op {
		return op{Verb: readTask, Task: "t", Outcome: stored, Status: string(status), Token: token, Result: result}
	}
	for name, c := range map[string]struct {
		legal bool
		ops   []op
	}{
		"a handover": {true, inTurn(added, claimed, do(progress, 1, "a", stored), released, do(claim, 3, "a", stored),
			do(complete, 1, "late", refused), do(complete, 3, "r", stored))},
		"a claim that reached nobody": {true, inTurn(added, released, do(claim, 3, "", stored))},
		"an unknown write that landed": {true,
			inTurn(added, claimed, do(complete, 1, "r", unknown), found(fleet.Completed, 1, "r"))},
		"an unknown write that did not": {true,
			inTurn(added, claimed, do(complete, 1, "r", unknown), found(fleet.InProgress, 1, ""))},

		"one token given twice":   {false, inTurn(added, claimed, claimed)},
		"a claim with no release": {false, inTurn(added, claimed, do(claim, 3, "", stored))},
		"an owner refused":        {false, inTurn(added, claimed, do(progress, 1, "a", refused))},
		"a stale token accepted": {false,
			inTurn(added, claimed, released, do(claim, 3, "", stored), do(complete, 1, "late", stored))},
		"a stale token, with no ack": {false, inTurn(added, claimed, released, do(complete, 1, "r", unknown),
			do(claim, 3, "", stored), found(fleet.Completed, 3, "r"))},
		"two completions": {false, inTurn(added, claimed, do(complete, 1, "r", stored), do(complete, 1, "s", stored))},
		"a checkpoint that goes back": {false, inTurn(added, claimed, do(progress, 1, "a", stored), do(progress, 1, "b", stored),
			released, do(claim, 3, "a", stored))},
		"a lost result": {false, inTurn(added, claimed, do(complete, 1, "r", stored), found(fleet.InProgress, 1, ""))},
		"a lost task":   {false, inTurn(added, found("", 0, ""))},
	} {
		assert.Equal(t, c.legal, len(checkTasks(c.ops)) == 0, name)
	}
}

func TestTheOtherChecks(t *testing.T) {
	dead := []fleet.Event{{At: second(20), Code: fleet.CodeAgentDead, Change: fleet.Opened, Subject: untouched}}
	slow := []span{{second(17), second(19)}}
	killed := []death{{primary, span{second(0), second(100)}}}
	undeclared := func(state failover.State, from, to int) (reports []failover.Report) {
		for n := from; n <= to; n++ {
			agent := failover.AgentReport{Name: primary, Verdict: failover.Verdict{State: state},
				InfraAgeSeconds: new(float64(n))}
			reports = append(reports,
				failover.Report{CheckedAt: second(n), MonitorAgeSeconds: new(0.0), Agents: []failover.AgentReport{agent}})
		}
		return reports
	}
	role := func(epoch int64, holder string) op {
		return op{Verb: readRole, Token: epoch, Holder: holder, Outcome: stored}
	}
	moved := []fleet.Event{{Code: fleet.CodeFailover, Detail: "ops serves the role (epoch 1), because"}}
	for name, c := range map[string]struct {
		kept bool
		evidence
	}{
		"a false death":                {false, evidence{events: dead}},
		"a death on a starved machine": {true, evidence{events: dead, slow: slow}},
		"a death after an outage":      {false, evidence{events: dead, slow: slow, outages: slow}},
		"a killed agent, healthy":      {false, evidence{deaths: killed, reports: undeclared(failover.Healthy, 5, 5)}},
		"a death declared late":        {false, evidence{deaths: killed, reports: undeclared(failover.Dead, 1, 15)}},
		"a death, and a slow monitor":  {true, evidence{deaths: killed, reports: undeclared(failover.Dead, 90, 91)}},
		"a death, and a grace": {true, evidence{deaths: killed, reports: undeclared(failover.Dead, 1, 15),
			events: []fleet.Event{{At: second(4), Code: fleet.CodeBlindGap}}}},
		"two holders in one epoch": {false, evidence{events: moved, ops: inTurn(role(1, primary))}},
		"an epoch that goes back":  {false, evidence{ops: inTurn(role(1, standby), role(0, primary))}},
		"a reply while cut off": {false,
			evidence{ops: inTurn(role(0, primary)), cuts: []cut{{span: span{second(-1), second(2)}}}}},
		"a task that never ends": {false, evidence{tasks: []fleet.Task{{Status: fleet.Pending}}}},
	} {
		assert.Equal(t, c.kept, len(c.brokenPromises()) == 0, name)
	}
}

func TestTheCheckOfRestarts(t *testing.T) {
	restarted := func(agent string, at int) []string {
		e := evidence{
			ops:    inTurn(op{Verb: progress, Agent: primary, Task: "t", Outcome: stored}),
			events: []fleet.Event{{At: second(at), Code: fleet.CodeRestarted, Subject: agent}},
		}
		return e.checkRestarts()
	}
	assert.NotEmpty(t, restarted(primary, 2))
	assert.Empty(t, restarted(primary, 4))
	assert.Empty(t, restarted(scripted, 2))
	assert.NotEmpty(t, restarted(untouched, 60))
}

func TestAHistorySurvivesAKill(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	require.NoError(t, os.WriteFile(path, []byte(`{"id":"cut sho`), 0o600))
	h, err := openHistory(path)
	require.NoError(t, err)
	defer h.file.Close()
	h.begin(op{Verb: complete})
	h.end(h.begin(op{Verb: add}), stored)

	ops, err := readHistory(path)
	require.NoError(t, err)
	require.Len(t, ops, 2)
	assert.Equal(t, []outcome{unknown, stored}, []outcome{ops[0].Outcome, ops[1].Outcome})
}
