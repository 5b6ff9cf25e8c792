// Package sim runs the real writer, worker, monitor and operator on fake time,
// and breaks things around them.
//
// Every simulated process reaches the store through a link of its own, which
// can be frozen, cut or lossy. A process is killed by ending its link. A referee
// sees each write that lands, knows what really happened to each process, and
// checks the promises of docs/reference/guarantees.md.
//
// [Story] plays a script. [Chaos] draws one from a seed. Both replace
// crypto/rand's reader while they run, so their tests cannot be parallel.
package sim
