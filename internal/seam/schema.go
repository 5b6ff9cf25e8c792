package seam

import "slices"

// Kind is a sort of record: a label on Neo4j, a table on SQLite.
type Kind string

// The kinds of record.
const (
	Queue        Kind = "queue"
	Task         Kind = "task"
	Instance     Kind = "instance"
	Agent        Kind = "agent"
	LegacyBeat   Kind = "legacy_beat" // an older monitor's AgentHeartbeat; only read
	Role         Kind = "role"
	Failover     Kind = "failover"
	Problem      Kind = "problem"
	Notification Kind = "notification"
	Mute         Kind = "mute"
	Receiver     Kind = "receiver"
	Metric       Kind = "metric"
	Meta         Kind = "meta"
	Event        Kind = "event" // numbered by the store, in commit order, as Seq
)

// Kinds lists every kind, in the one order in which locks are taken.
func Kinds() []Kind {
	return []Kind{Queue, Task, Instance, Agent, LegacyBeat, Role, Failover, Problem, Notification, Mute, Receiver, Metric, Meta, Event}
}

// The properties that a store's own statements and indexes name.
const (
	InfraHeartbeat = "infra_heartbeat"
	LastHeartbeat  = "last_heartbeat"

	Status         = "status"
	Token          = "token"
	AssignedTo     = "assigned_to"
	Priority       = "priority"
	Project        = "project"
	QueueName      = "lubdub_queue"
	Rank           = "lubdub_rank"
	Order          = "lubdub_order"
	FiledTo        = "lubdub_filed_to"       // AssignedTo when the task was queued
	FiledPriority  = "lubdub_filed_priority" // Priority when the task was queued
	NotBefore      = "lubdub_not_before"
	ClaimID        = "lubdub_claim_id"
	Solo           = "lubdub_solo"
	Own            = "lubdub_own"
	EndedAt        = "lubdub_ended_at"
	Run            = "lubdub_run"
	ReassignedFrom = "lubdub_reassigned_from"

	LastSeen = "last_seen"
	Open     = "open"
	ClosedAt = "closed_at"
	ExitedAt = "exited_at"

	TakenAt  = "taken_at"
	Holder   = "holder"
	Seq      = "seq"
	At       = "at"
	Revision = "revision"
	Depth    = "depth"
)

// The values that a store's own statements name.
const (
	Pending    = "pending"
	InProgress = "in_progress"
	LastRank   = 4 // ranks run from 0

	PolicyKey   = "policy"   // the Meta record whose Revision is the policy's version
	DispatchKey = "dispatch" // the Meta record whose Revision changes with who may claim what
	SequenceKey = "sequence" // the Meta record whose Seq is the last event's
)

// Index is a list of properties by which records are found without a scan.
type Index struct {
	Name   string
	Kind   Kind
	Fields []string
}

// Indexes lists what every store indexes, besides keys and ClaimID.
// Heartbeats are left out: a scan can miss a record whose value is changing.
func Indexes() []Index {
	return []Index{
		{"task_ready", Task, []string{Status, QueueName, Rank, Order}},
		{"task_delayed", Task, []string{Status, NotBefore}},
		{"task_solo", Task, []string{Status, Solo}},
		{"task_reassigned", Task, []string{Status, ReassignedFrom}},
		{"task_ended", Task, []string{Own, EndedAt}},
		{"task_run", Task, []string{Run, Project}},
		{"task_status", Task, []string{Status}},
		{"instance_open", Instance, []string{Open}},
		{"instance_closed", Instance, []string{ClosedAt}},
		{"role_holder", Role, []string{Holder}},
		{"failover_ended", Failover, []string{EndedAt}},
		{"notification_agent", Notification, []string{"agent"}},
		{"notification_ended", Notification, []string{EndedAt}},
		{"event_seq", Event, []string{Seq}},
		{"event_at", Event, []string{At}},
	}
}

// IndexFor returns the first index that s has a condition on every field of.
// Stores pin it, because a planner's statistics lag behind a growing queue.
func IndexFor(s Select) (Index, bool) {
	for _, index := range Indexes() {
		unconstrained := func(field string) bool {
			return !slices.ContainsFunc(s.Where, func(c Cond) bool { return c.Field == field && c.Op != Absent })
		}
		if s.Keys == nil && index.Kind == s.Kind && !slices.ContainsFunc(index.Fields, unconstrained) {
			return index, true
		}
	}
	return Index{}, false
}
