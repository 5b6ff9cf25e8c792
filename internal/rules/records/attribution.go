package records

import (
	"cmp"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// AgentOrTask returns the agent or the task that a subject stands for under a code. For the codes
// that can be about anything, such as OPERATOR, it returns neither.
func AgentOrTask(code fleet.Code, subject string) (agent, task string) {
	family, _, _ := strings.Cut(string(code), "_")
	switch {
	case family == "TASK":
		return "", subject
	case family == "AGENT", family == "TURN", family == "INSTANCE", family == "WORK",
		code == fleet.CodeInstancesLow, code == fleet.CodeRestarted,
		code == fleet.CodeFailover, code == fleet.CodeNoStandby, code == fleet.CodeCooldown, code == fleet.CodeClockSkew,
		code == fleet.CodeQueueStalled && subject != limits.Pool:
		return subject, ""
	}
	return "", ""
}

// attribute completes AgentOrTask with the records that the Tx guards or changes.
func (tx *Tx) attribute(code fleet.Code, subject string) (agent, task string) {
	agent, task = AgentOrTask(code, subject)
	holder, guardsTask := tx.agentOf[subject]
	_, changesAgent := tx.index[address{driver.Agent, subject}]
	switch {
	case agent == "" && guardsTask:
		return holder, subject
	case task == "" && changesAgent:
		return subject, ""
	}
	return agent, task
}

// noteAgentOf remembers whose a task was when it was read: by now it may have been released.
func (tx *Tx) noteAgentOf(t *Task) {
	holder, _ := t.raw[ClaimedByProp].(string)
	agent := cmp.Or(holder, t.ClaimedBy, t.QueueName())
	if agent == limits.Pool {
		agent = ""
	}
	if tx.agentOf == nil {
		tx.agentOf = map[string]string{}
	}
	tx.agentOf[t.ID] = agent
}

// attributeEvents gives each event, and the problem that it opens, its agent and task.
// It waits for the commit, because a rule may guard a record after it has told of it.
func (tx *Tx) attributeEvents() {
	for i := range tx.Events {
		told := &tx.Events[i]
		if told.Agent == "" && told.Task == "" {
			told.Agent, told.Task = tx.attribute(told.Code, told.Subject)
		}
		event := &Event{Key: tx.eventKeys[i]}
		tx.set(event, &event.Agent, nonZero(told.Agent))
		tx.set(event, &event.Task, nonZero(told.Task))
		if told.Change == fleet.Opened {
			problem := &Problem{Key: ProblemKey(told.Code, told.Subject)}
			tx.set(problem, &problem.Agent, nonZero(told.Agent))
			tx.set(problem, &problem.Task, nonZero(told.Task))
		}
	}
}
