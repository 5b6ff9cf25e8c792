package activity

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// MaxBatch is how many reports one Batch may have.
const MaxBatch = 10_000

// MaxText is how many bytes of a text, or of arguments, a client sends. It puts a hash in place of the rest.
const MaxText = 64 << 10

// UnusedProxyHint is the next step when no model call has come through a proxy.
const UnusedProxyHint = "If the code has a base URL, move it to OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL."

// Batch is the body of POST /api/v1/activity.
type Batch struct {
	Reports []Report `json:"reports,omitempty"`
	// Listening names agents that are ready for a turn, and Leaving those that stop listening on purpose.
	Listening []string `json:"listening,omitempty"`
	Leaving   []string `json:"leaving,omitempty"`
	// Open, unless it is nil, lists every turn that the listening agents have. It also says that their waiters are there.
	Open []string `json:"open,omitzero"`
	// Claims are those whose loss the caller wants to hear of.
	Claims []HeldClaim `json:"claims,omitempty"`
	// Mend asks that a report with a mistake be taken bare, or else left out, so that it costs no other its place.
	Mend bool `json:"mend,omitzero"`
	// Proxy says that a proxy has begun to serve a command.
	Proxy bool `json:"proxy,omitzero"`
	// WaitSeconds holds the reply until there is something to abort, or one of the claims is lost.
	WaitSeconds float64 `json:"wait_seconds,omitzero"`
}

// Report is one thing that happened in a turn.
type Report struct {
	Agent string `json:"agent,omitzero"`
	Turn  string `json:"turn"`
	Event Event  `json:"event"`
	// AgeSeconds is how long ago it happened.
	AgeSeconds float64 `json:"age_seconds,omitzero"`

	// These describe the turn. They belong on its start, and count on any report.
	Task   string `json:"task,omitzero"`  // whose claim it serves
	Token  int64  `json:"token,omitzero"` // of that claim; without it, the claim that is found first
	Parent string `json:"parent,omitzero"`
	PID    int    `json:"pid,omitzero"`
	// Helper says that the claim's owner is another thread or process, so the claim outlives the loss of this turn.
	Helper bool `json:"helper,omitzero"`
	// Hook says that the reporter can miss the turn's end. Each start then begins a new turn of that id.
	Hook bool `json:"hook,omitzero"`
	// Proxy says that the reporter sees only the calls to the vendor, so not whether a client has given up.
	Proxy bool `json:"proxy,omitzero"`
	// Budget, unless it is nil, replaces the limits that the agent's earlier turns have named.
	Budget []string `json:"budget,omitzero"`

	Call          string  `json:"call,omitzero"`
	Model         string  `json:"model,omitzero"`
	Tool          string  `json:"tool,omitzero"`
	For           string  `json:"for,omitzero"`
	Digest        string  `json:"digest,omitzero"` // of a tool's arguments, or of its result
	ExpectSeconds float64 `json:"expect_seconds,omitzero"`
	// Unseen says that the runtime will show no sign of life until this call ends, however long that takes.
	Unseen bool `json:"unseen,omitzero"`

	// The host keeps only hashes of these. A nil Text is one that could not be read, and equals no other.
	Arguments json.RawMessage `json:"arguments,omitzero"`
	Text      *string         `json:"text,omitzero"`

	// Usage belongs to the call whose result it is on, so that it counts once.
	Usage fleet.Usage `json:"usage,omitzero"`
	// Reprices has the tokens of that model which the turn has reported with no cost, and which Usage.CostUSD now covers.
	Reprices fleet.Usage `json:"reprices,omitzero"`

	Status            int     `json:"status,omitzero"` // the vendor's HTTP status
	Outcome           string  `json:"outcome,omitzero"`
	Tokens            int64   `json:"tokens,omitzero"`
	Error             string  `json:"error,omitzero"`
	Reason            string  `json:"reason,omitzero"`
	RetryAfterSeconds float64 `json:"retry_after_seconds,omitzero"`
}

// Event is the kind of a Report.
type Event string

// The events.
const (
	EventStart   Event = "start"
	EventModel   Event = "model"
	EventTool    Event = "tool"
	EventWait    Event = "wait"
	EventResult  Event = "result"
	EventOutput  Event = "output"
	EventRefused Event = "refused"
	EventEnd     Event = "end"
)

// The outcomes of a call or a turn. No report says OutcomeLost.
const (
	OutcomeOK      = "ok"
	OutcomeError   = "error"
	OutcomeAborted = "aborted"
	OutcomeLost    = "lost"
)

// Reply answers a Batch.
type Reply struct {
	// Sidecar changes when the reports so far have been forgotten.
	Sidecar string  `json:"sidecar"`
	Abort   []Abort `json:"abort"`
	Nudge   []Nudge `json:"nudge,omitempty"`

	Lost []LostClaim `json:"lost,omitempty"`
	// Mended is the first mistake of a batch that asked for mending.
	Mended string `json:"mended,omitzero"`
}

// HeldClaim names a claim. Serial, if known, tells its task from a later one of the same id.
type HeldClaim struct {
	Task   string `json:"task"`
	Token  int64  `json:"token"`
	Serial int64  `json:"serial,omitzero"`
}

// LostClaim is a claim whose work has to stop.
type LostClaim struct {
	HeldClaim
	Reason    string `json:"reason"`
	Cancelled bool   `json:"cancelled,omitzero"`
}

// Nudge is a text for the model of a turn that repeats itself. Only one reply has it.
type Nudge struct {
	Agent string `json:"agent"`
	Turn  string `json:"turn"`
	Text  string `json:"text"`
}

// Abort names a turn that has to end.
type Abort struct {
	Agent  string `json:"agent"`
	Turn   string `json:"turn"`
	Reason string `json:"reason"`
	Loop   bool   `json:"loop,omitzero"` // that is the reason
	// Task is the task that it serves. With ClaimLost, nothing more can be stored for that claim.
	Task      string `json:"task,omitzero"`
	ClaimLost bool   `json:"claim_lost,omitzero"`
	Token     int64  `json:"-"` // of that claim
}

// Check refuses a batch that is too large or would wait too long. Each report has a Check of its own.
func (b Batch) Check() error {
	if len(b.Reports) > MaxBatch {
		return errs.Invalidf("there are %d reports; the limit is %d", len(b.Reports), MaxBatch).WithHint("Send them in parts.")
	}
	for _, claim := range b.Claims {
		if err := limits.Name("task id", claim.Task); err != nil {
			return err
		}
	}
	return checkSeconds("wait_seconds", b.WaitSeconds)
}

// Check refuses a report that cannot be folded. It knows neither the agents nor the reasons of cooldowns.
func (r Report) Check() error {
	const maxTokens, maxCost = 1 << 40, 1e6
	u := r.Usage
	counts := []int64{r.Tokens, u.Input, u.Cached, u.CacheWrite, u.Output}
	events := []Event{EventStart, EventModel, EventTool, EventWait, EventResult, EventOutput, EventRefused, EventEnd}
	outcomes := []string{OutcomeOK, OutcomeError, OutcomeAborted}
	switch {
	case !slices.Contains(events, r.Event):
		return errs.Invalidf("%.64q is not an event; use one of %s", r.Event, human.Join(events))
	case r.Outcome != "" && !slices.Contains(outcomes, r.Outcome):
		return errs.Invalidf("%.64q is not an outcome; use one of %s", r.Outcome, human.Join(outcomes))
	case slices.Min(counts) < 0 || slices.Max(counts) > maxTokens:
		return errs.Invalidf("a count of tokens is out of range; use 0 to %d", int64(maxTokens))
	case !(u.CostUSD >= 0 && u.CostUSD <= maxCost): // also if it is not a number
		return errs.Invalidf("cost_usd is %g; use 0 to %.0f", u.CostUSD, maxCost)
	case r.PID < 0:
		return errs.Invalidf("%d is not a process id", r.PID)
	}
	_, badBudget := spend.ParseLimits(r.Budget)
	return cmp.Or(badBudget,
		limits.Name("turn id", r.Turn), limits.OptionalName("task id", r.Task),
		limits.OptionalName("parent", r.Parent), limits.OptionalName("model", r.Model),
		checkSeconds("age_seconds", r.AgeSeconds), checkSeconds("expect_seconds", r.ExpectSeconds),
		checkSeconds("retry_after_seconds", r.RetryAfterSeconds))
}

// Mended returns a report that has a mistake without what is wrong in it. A turn whose end was lost would look hung.
func (r Report) Mended() Report {
	bare := Report{
		Agent: r.Agent, Turn: r.Turn, Event: r.Event, Call: r.Call, Tool: r.Tool, For: r.For,
		Helper: r.Helper, Hook: r.Hook, Proxy: r.Proxy,
	}
	if r.Event == EventRefused { // with no reason it would mean a rate limit
		bare.Event = EventOutput
	}
	for _, add := range []func(*Report){
		func(to *Report) { to.Outcome, to.Error = r.Outcome, r.Error },
		func(to *Report) { to.Task, to.Token, to.Parent, to.PID = r.Task, r.Token, r.Parent, r.PID },
		func(to *Report) { to.Usage, to.Reprices, to.Tokens = r.Usage, r.Reprices, r.Tokens },
		func(to *Report) { to.Model = r.Model },
		func(to *Report) { to.Budget = r.Budget },
	} {
		more := bare
		if add(&more); more.Check() == nil {
			bare = more
		}
	}
	return bare
}

func checkSeconds(field string, seconds float64) error {
	if seconds >= 0 && seconds <= human.MaxDuration.Seconds() {
		return nil
	}
	return errs.Invalidf("%s is %g; use 0 to %.0f", field, seconds, human.MaxDuration.Seconds())
}
