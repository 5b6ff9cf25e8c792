// Package heartbeat writes the two heartbeats of an agent.
//
// A [Writer] proves that a process is there (infra_heartbeat). An [Agent]
// proves that it works (last_heartbeat), by claiming, advancing and completing
// tasks. The second is never sent from a timer, or a hung agent would look healthy.
//
// Most programs need only [NewAgent] and [Agent.Work], which writes both.
// Work that does not come from the queue, such as a chat, runs under [Agent.OpenTurns].
//
// Under a sidecar the verbs go through its socket, and need no password. Only a [Writer] needs the store itself.
//
// An agent is a name with a queue. An instance is one run of a process that
// serves it, and there may be several. A role is the job of serving an agent's
// queue: that agent, the primary, holds it until it fails and a standby takes over.
//
// The store is the authority on who holds a task. What each failure does:
//
//   - The store is away: calls fail with [fleet.ErrUnavailable] and can all be
//     repeated. [Agent.Work] lets handlers run on, and delivers their results later.
//   - The task was taken away: calls fail with [fleet.ErrClaimLost] and change
//     nothing. Under Work the handler's context ends.
//   - The process dies: its tasks go back to their queues with their checkpoints: at once if a
//     sidecar saw it, or when Work starts again on that machine, else after the infra threshold.
//
// At most one completion of a task is accepted, but a handler may run more than
// once. Use the task's id as the idempotency key of its outside effects.
package heartbeat
