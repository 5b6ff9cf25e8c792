package records

import "time"

// Schedule starts the first period of an agent that has just been given a success_every, or has been resumed.
func (tx *Tx) Schedule(a *Agent) { a.ScheduledAt = tx.Now }

// SuccessDueFrom returns when the period began in which the agent has to succeed.
func (a *Agent) SuccessDueFrom() time.Time { return Latest(a.SucceededAt, a.ScheduledAt) }

// noteSuccess stamps an agent that has finished a task, a turn or a run well, if the policy asks for its successes.
func (tx *Tx) noteSuccess(agent string) {
	if tx.Policy != nil && tx.Policy.Agents[agent].SuccessEvery > 0 {
		a := &Agent{Name: agent}
		tx.stamp(a, &a.SucceededAt)
	}
}

// judgeByExit lets the status alone decide on a scheduled run: 0 is a success, and a crash takes back those
// of its turns and tasks. A process that has outlived the period was no single run, and keeps them.
func (tx *Tx) judgeByExit(a *Agent, exited *Instance) {
	switch period := tx.Policy.Agents[a.Name].SuccessEvery; {
	case period == 0:
	case exited.ExitPlanned && exited.ExitUnasked:
		a.SucceededAt = tx.Now
	case !exited.ExitPlanned && tx.Now.Sub(exited.StartedAt) <= period && !a.SucceededAt.Before(exited.StartedAt):
		a.SucceededAt = a.SucceededBefore
	}
}
