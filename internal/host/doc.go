// Package host is the side of the agent API that acts on the store.
//
// [Verbs] does what agents ask, for any agent: a monitor serves it as it is. A [Host] adds an instance, with its beats,
// turns, lock and exit report. The sidecar is a Host. So is a Go program or `lubdub work` with no sidecar above it, which
// [Member.Join] decides. Adapters in the same process call [Host.Report], as the socket does.
//
// The store is the authority on claims. What a host remembers of them only saves reads, since every write is guarded.
//
//   - The store is away: calls fail with [fleet.ErrUnavailable], and reports of turns are still answered.
//   - The process is killed: its successor finds the lock free and reports the exit, or else the instance ages out.
package host
