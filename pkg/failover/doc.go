// Package failover judges a fleet's health, and gets work finished when agents fail.
//
// [Check] reads and reports. A [Monitor] acts. An [Operator] does what a person asks.
// All three judge by the store's clock and the stored policy, so they agree.
//
// No monitor is a leader. Each decision is committed only if the facts behind it
// still hold, so of several monitors one wins, and one that is killed or frozen
// leaves nothing half done. What each failure does:
//
//   - An agent is stuck: no work is routed to it, and its role moves.
//   - An agent is dead: its tasks are released too.
//   - The store is away, or every monitor was: that is reported as an error, never
//     as dead agents, and a grace follows in which no clock convicts anybody.
//   - Most instances fall silent at once: releases and role moves are held, since
//     the network is the likelier cause.
package failover
