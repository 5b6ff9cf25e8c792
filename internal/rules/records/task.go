package records

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Task is a Task node: what callers see, and lubdub's own book-keeping.
type Task struct {
	stored
	fleet.Task

	// Own is true if lubdub created the task, and false if it adopted it. Only its own are pruned.
	Own any `stored:"lubdub_own,omitzero"`

	// A ready task has a Rank. One that waits out a delay has NotBefore instead.
	Queue          string    `stored:"lubdub_queue,omitzero"`
	Rank           any       `stored:"lubdub_rank,omitzero"`
	Order          int64     `stored:"lubdub_order,omitzero"`
	FiledTo        any       `stored:"lubdub_filed_to,omitzero"`
	FiledPriority  any       `stored:"lubdub_filed_priority,omitzero"`
	ReadyAt        time.Time `stored:"lubdub_ready_at,omitzero"` // if later than its creation
	Solo           bool      `stored:"lubdub_solo,omitzero"`     // it was held in a crash, so it runs alone
	ReassignedFrom string    `stored:"lubdub_reassigned_from,omitzero"`

	// TriedBy has the instances that have used its attempts.
	TriedBy []string `stored:"lubdub_tried_by,omitzero"`
	// Avoids is one of them while its last attempt is reserved: from ReadyAt until NotBefore it is for others.
	Avoids string `stored:"lubdub_avoids,omitzero"`
	// Bounces counts the claims that used no attempt, since its last new checkpoint.
	Bounces int `stored:"lubdub_bounces,omitzero"`

	// The claim, if lubdub made it.
	ClaimID    string    `stored:"lubdub_claim_id,omitzero"`
	Claimant   string    `stored:"lubdub_claimant,omitzero"`
	ClaimStamp time.Time `stored:"lubdub_claim_stamp,omitzero"`
	Instance   string    `stored:"lubdub_instance,omitzero"`
	ActiveAt   time.Time `stored:"lubdub_active_at,omitzero"`
	Reports    int64     `stored:"lubdub_reports,omitzero"` // of progress, so that a late one cannot undo a newer
	Doing      string    `stored:"lubdub_doing,omitzero"`

	// The silence that every report allows, and the one that the owner has declared.
	StandingSeconds float64   `stored:"lubdub_standing_seconds,omitzero"`
	DeclaredAt      time.Time `stored:"lubdub_declared_at,omitzero"`
	DeclaredSeconds float64   `stored:"lubdub_declared_seconds,omitzero"`
	// What the owner waits for, and when it last renewed that wait.
	WaitingFor    string    `stored:"lubdub_waiting_for,omitzero"`
	OwnerWaitedAt time.Time `stored:"lubdub_owner_waited_at,omitzero"`
	// The allowance and the wait of the turns that serve the claim.
	TurnAllowedFrom      time.Time `stored:"lubdub_turn_allowed_from,omitzero"`
	TurnAllowanceSeconds float64   `stored:"lubdub_turn_allowance_seconds,omitzero"`
	TurnWaitedAt         time.Time `stored:"lubdub_turn_waited_at,omitzero"`
	// Earlier releases stored one allowance for all of these. It is only read and cleared.
	LegacyExpectFrom    time.Time `stored:"lubdub_expect_from,omitzero"`
	LegacyExpectSeconds float64   `stored:"lubdub_expect_seconds,omitzero"`

	Ended   []Attempt `stored:"lubdub_history,omitzero"`  // the claims that did not complete it
	EndedAt time.Time `stored:"lubdub_ended_at,omitzero"` // the end of the latest claim
	// Traces has, by token, what those claims left behind. A program that knows nothing of it leaves it whole.
	Traces map[int64]Trace `stored:"lubdub_traces,omitzero"`
	// Output is the end of what the latest owner to print anything has printed.
	Output      string `stored:"lubdub_output,omitzero"`
	OutputToken int64  `stored:"lubdub_output_token,omitzero"`

	// Spent counts against its budget, until an operator retries it. Costs has what each attempt has spent, by its token.
	Spent spend.Spent           `stored:"lubdub_spent,omitzero"`
	Costs map[int64]spend.Spent `stored:"lubdub_costs,omitzero"`
	Halt  Halt                  `stored:"lubdub_halt,omitzero"`

	// A direct run.
	IsRun    bool      `stored:"lubdub_run,omitzero"`
	Loop     int       `stored:"lubdub_loop,omitzero"`
	FrozenAt time.Time `stored:"lubdub_frozen_at,omitzero"`
	// When it was completed after its timeout, and as what.
	LateAt     time.Time        `stored:"lubdub_late_at,omitzero"`
	LateStatus fleet.TaskStatus `stored:"lubdub_late_status,omitzero"`
}

func (t *Task) identity() (driver.Kind, *string) { return driver.Task, &t.ID }

// Properties of a task that callers select on.
const (
	InstanceProp  = "lubdub_instance"
	ClaimedByProp = "claimed_by"
)

// standing names the facts that say whose a task is and where it waits.
// Other programs change some of them without raising the token.
func (t *Task) standing() []Field {
	return []Field{&t.Status, &t.Token, &t.ClaimID, &t.ClaimedBy, &t.ClaimedAt, &t.AssignedTo, &t.Priority}
}

// GuardTask requires that a task still stands as it was read.
func (tx *Tx) GuardTask(t *Task, facts ...Field) { tx.Guard(t, append(t.standing(), facts...)...) }

func (tx *Tx) saveTask(t *Task) { tx.Save(t, t.standing()...) }

// ClaimedHere reports whether lubdub made the present claim. Another program
// can reset a task and claim it again, leaving lubdub's properties behind.
func (t *Task) ClaimedHere() bool {
	return t.ClaimID != "" && t.Claimant == t.ClaimedBy && !t.ClaimedAt.After(t.ClaimStamp)
}

// HeldWith reports whether token is that of the present claim.
func (t *Task) HeldWith(token int64) bool {
	return t.Status == fleet.InProgress && t.Token == token && t.ClaimedHere()
}

// Timeout returns how long an agent may run the task, or 0 for no limit.
func (t *Task) Timeout(p *policy.Policy) time.Duration {
	return cmp.Or(human.FromSeconds(t.TimeoutSeconds), p.Agents[t.ClaimedBy].Timeout)
}

// WaitingSince returns when a pending task became ready.
func (t *Task) WaitingSince() time.Time { return Latest(t.CreatedAt, t.ReadyAt) }

// QueueName returns the queue that the task's assignee stands for.
func (t *Task) QueueName() string {
	assignee := strings.TrimSpace(t.AssignedTo)
	if assignee == "" || strings.EqualFold(assignee, limits.Pool) {
		return limits.Pool
	}
	return assignee
}

// Priorities lists the priorities in the order in which they are served.
func Priorities() []fleet.Priority {
	return []fleet.Priority{fleet.PriorityCritical, fleet.PriorityHigh, fleet.PriorityNormal, fleet.PriorityLow}
}

func rankOf(priority fleet.Priority) int64 {
	if rank := slices.Index(Priorities(), human.Tidy(priority)); rank >= 0 {
		return int64(rank)
	}
	return driver.LastRank
}

// ClaimOrder compares ready tasks as a claim does.
func ClaimOrder(a, b Task) int {
	return cmp.Or(cmp.Compare(rankOf(a.Priority), rankOf(b.Priority)), cmp.Compare(a.Order, b.Order))
}

// Queue is where claimers of one queue line up, and when one last moved.
type Queue struct {
	stored
	Name    string
	TakenAt time.Time `stored:"taken_at,omitzero"`
	FiledAt time.Time `stored:"filed_at,omitzero"` // when a task last joined it
	// Heads are the first tasks as the monitor saw them at NotedAt. When one
	// has gone, the queue moved, even if another program took it.
	Heads   []string  `stored:"heads,omitzero"`
	NotedAt time.Time `stored:"noted_at,omitzero"`
}

func (q *Queue) identity() (driver.Kind, *string) { return driver.Queue, &q.Name }

// AddTask queues a new task, at once or for its NotBefore.
func (tx *Tx) AddTask(spec fleet.Task) Task { return tx.LendTask(spec, "") }

// LendTask is AddTask for a task that is with its agent only until lender's role is served again.
func (tx *Tx) LendTask(spec fleet.Task, lender string) Task {
	t := Task{Task: spec, Own: true, ReassignedFrom: lender}
	t.Status, t.CreatedAt, t.Token = fleet.Pending, tx.Now, tx.Dispatch.TokenFloor
	t.Order = tx.Now.UnixNano() + int64(len(tx.changes)) // tasks added together keep their order
	tx.file(&t, t.NotBefore.Sub(tx.Now))
	return t
}

// Prune deletes tasks that have ended, and remembers how high their tokens went.
func (tx *Tx) Prune(tasks []Task) {
	for i := range tasks {
		t := &tasks[i]
		tx.Delete(t, &t.Status, &t.EndedAt)
		tx.Dispatch.TokenFloor = max(tx.Dispatch.TokenFloor, t.Token)
	}
	if len(tasks) > 0 {
		tx.Save(&tx.Dispatch)
	}
}

// file puts a pending task in its queue, at once or after a delay.
func (tx *Tx) file(t *Task, delay time.Duration) {
	if t.Own == nil {
		t.Own = false
	}
	if t.CreatedAt.IsZero() && t.ReadyAt.IsZero() {
		t.ReadyAt = tx.Now
	}
	if t.Order == 0 { // lubdub has not seen it before
		t.Token = max(t.Token, tx.Dispatch.TokenFloor)
		t.Order = cmp.Or(t.CreatedAt, tx.Now).UnixNano()
	}
	t.Queue, t.Rank, t.NotBefore = t.QueueName(), rankOf(t.Priority), time.Time{}
	switch {
	case delay <= 0:
		t.Avoids = ""
	case t.Avoids != "":
		t.Rank, t.NotBefore = nil, tx.Now.Add(delay)
	default:
		t.Rank, t.NotBefore, t.ReadyAt = nil, tx.Now.Add(delay), tx.Now.Add(delay)
	}
	t.FiledTo, t.FiledPriority = t.asStored(driver.AssignedTo, t.AssignedTo), t.asStored(driver.Priority, string(t.Priority))
	tx.Put(&Queue{Name: t.Queue, FiledAt: tx.Now})
	tx.saveTask(t)
}

// asStored returns a text property as the store will compare it: another program may have put a number there.
func (t *Task) asStored(name, text string) any {
	if raw := t.raw[name]; raw != nil && asText(raw) == text {
		return raw
	}
	return text
}

// Refile queues a pending task that another program wrote, reassigned or reset, or whose delay is over.
func (tx *Tx) Refile(t *Task) {
	if t.ClaimID != "" {
		tx.dropClaim(t)
	}
	if t.Queue != "" && t.Queue != t.QueueName() {
		t.ReadyAt, t.ReassignedFrom = tx.Now, "" // its new agent has not kept it waiting
	}
	tx.file(t, t.NotBefore.Sub(tx.Now))
}

// Reassign moves a pending task to an agent's queue. from is the agent to give it back to, if any.
func (tx *Tx) Reassign(t *Task, to, from string) {
	t.AssignedTo, t.ReassignedFrom, t.ReadyAt = to, from, Latest(tx.Now, t.ReadyAt)
	tx.file(t, t.NotBefore.Sub(tx.Now))
}

// NoSuchTask is the error for an id that the store does not have.
func NoSuchTask(id string) error {
	return errs.New(fleet.ErrNotFound, "there is no task %q", id).WithHint("Run `lubdub task list` to see the ids.")
}

// NoSuchAgent is the error for a name that the store does not have.
func NoSuchAgent(name string) error {
	return errs.New(fleet.ErrNotFound, "there is no agent %q", name).WithHint("Run `lubdub status` to see the names.")
}
