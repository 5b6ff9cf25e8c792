package driver

import (
	"slices"
	"time"
)

// Schema counts the additions to the stored format: indexes and kinds that earlier releases can ignore.
//
// A store keeps the number beside its format, and raises it once everything up to it exists. Its first
// write starts that in the background, and no call waits for it: until then statements do without.
const Schema = 2

// How a store brings its schema up.
const (
	SchemaKey     = "format"         // the Meta record that has the number
	SchemaTimeout = 10 * time.Minute // enough to index a large store
	SchemaRecheck = time.Minute      // how often a handle on an earlier schema looks, and tries, again
	SchemaGrace   = 3 * time.Second  // how long Close waits, so that programs of one call get there too
)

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
	Rollup       Kind = "rollup"
	Meta         Kind = "meta"
	Event        Kind = "event" // numbered by the store, in commit order, as Seq
)

// Kinds lists every kind, in the one order in which locks are taken.
func Kinds() []Kind {
	return []Kind{
		Queue, Task, Instance, Agent, LegacyBeat, Role, Failover, Problem, Notification, Mute, Receiver, Metric,
		Rollup, Meta, Event,
	}
}

// addedIn has the Schema that added each kind, unless every store has it.
var addedIn = map[Kind]int64{Rollup: 2}

// Since returns the Schema that added the kind.
func (k Kind) Since() int64 { return addedIn[k] }

// The properties that a store's own statements and indexes name.
const (
	InfraHeartbeat = "infra_heartbeat"
	LastHeartbeat  = "last_heartbeat"

	Status         = "status"
	Token          = "token"
	Description    = "description"
	AssignedTo     = "assigned_to"
	Priority       = "priority"
	Project        = "project"
	ClaimedBy      = "claimed_by"
	CreatedAt      = "created_at"
	QueueName      = "lubdub_queue"
	Rank           = "lubdub_rank"
	Order          = "lubdub_order"
	FiledTo        = "lubdub_filed_to"       // AssignedTo when the task was queued
	FiledPriority  = "lubdub_filed_priority" // Priority when the task was queued
	NotBefore      = "lubdub_not_before"
	ClaimID        = "lubdub_claim_id"
	Solo           = "lubdub_solo"
	Avoids         = "lubdub_avoids"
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
	Subject  = "subject"
	Code     = "code"
	At       = "at"
	Revision = "revision"
	Depth    = "depth"
	Span     = "span"
	From     = "from"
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
	Unique bool
	Since  int64 // the Schema that added it
}

// Indexes lists what every store indexes, besides keys.
// Heartbeats are left out: a scan can miss a record whose value is changing.
func Indexes() []Index {
	return []Index{
		{Name: "task_claim", Kind: Task, Fields: []string{ClaimID}, Unique: true},
		{Name: "task_assigned", Kind: Task, Fields: []string{Status, AssignedTo, CreatedAt}, Since: 1},
		{Name: "task_list_status", Kind: Task, Fields: []string{Status, CreatedAt}, Since: 1},
		{Name: "task_list_project", Kind: Task, Fields: []string{Project, CreatedAt}, Since: 1},
		{Name: "task_list_agent", Kind: Task, Fields: []string{ClaimedBy, CreatedAt}, Since: 1},
		{Name: "task_list_runs", Kind: Task, Fields: []string{Run, CreatedAt}, Since: 1},
		{Name: "task_list", Kind: Task, Fields: []string{CreatedAt}, Since: 1},
		{Name: "task_ready", Kind: Task, Fields: []string{Status, QueueName, Rank, Order}},
		{Name: "task_reserved", Kind: Task, Fields: []string{Status, Avoids}, Since: 1},
		{Name: "task_delayed", Kind: Task, Fields: []string{Status, NotBefore}},
		{Name: "task_solo", Kind: Task, Fields: []string{Status, Solo}},
		{Name: "task_reassigned", Kind: Task, Fields: []string{Status, ReassignedFrom}},
		{Name: "task_ended", Kind: Task, Fields: []string{Own, EndedAt}},
		{Name: "task_run_ended", Kind: Task, Fields: []string{Run, Project, ClaimedBy, EndedAt}, Since: 1},
		{Name: "task_run_status", Kind: Task, Fields: []string{Run, Project, Status}, Since: 1},
		{Name: "task_run", Kind: Task, Fields: []string{Run, Project}},
		{Name: "task_status", Kind: Task, Fields: []string{Status}},
		{Name: "instance_open", Kind: Instance, Fields: []string{Open}},
		{Name: "instance_closed", Kind: Instance, Fields: []string{ClosedAt}},
		{Name: "role_holder", Kind: Role, Fields: []string{Holder}},
		{Name: "failover_ended", Kind: Failover, Fields: []string{EndedAt}},
		{Name: "notification_agent", Kind: Notification, Fields: []string{"agent"}},
		{Name: "notification_ended", Kind: Notification, Fields: []string{EndedAt}},
		{Name: "rollup_from", Kind: Rollup, Fields: []string{Span, From}, Since: 2},
		{Name: "event_subject", Kind: Event, Fields: []string{Subject, Seq}, Since: 1},
		{Name: "event_agent", Kind: Event, Fields: []string{"agent", Seq}, Since: 1},
		{Name: "event_code", Kind: Event, Fields: []string{Code, Seq}, Since: 1},
		{Name: "event_seq", Kind: Event, Fields: []string{Seq}},
		{Name: "event_at", Kind: Event, Fields: []string{At}},
	}
}

// IndexFor returns the first index of a stored schema that s has a condition on every field of.
// Stores pin it, because a planner's statistics lag behind a growing queue.
func IndexFor(s Select, schema int64) (Index, bool) {
	if s.View == Unfiled {
		s.Where = append([]Cond{Is(Status, Pending)}, s.Where...)
	}
	for _, index := range Indexes() {
		unconstrained := func(field string) bool {
			return !slices.ContainsFunc(s.Where, func(c Cond) bool {
				return c.Field == field && c.Op != Absent && c.Op != Unequal && c.Op != Undated
			})
		}
		if s.Keys == nil && index.Kind == s.Kind && index.Since <= schema && !slices.ContainsFunc(index.Fields, unconstrained) {
			return index, true
		}
	}
	return Index{}, false
}

// IndexedOrder returns the fields of the index that has the records of s in order already, or nil if they need a sort.
func IndexedOrder(s Select, schema int64) []string {
	index, found := IndexFor(s, schema)
	if !found || index.Fields[len(index.Fields)-1] != s.OrderBy {
		return nil
	}
	for _, field := range index.Fields[:len(index.Fields)-1] {
		if !slices.ContainsFunc(s.Where, func(c Cond) bool { return c.Field == field && c.Op == Equal }) {
			return nil
		}
	}
	return index.Fields
}
