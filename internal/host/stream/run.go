package stream

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// The bounds of a Run's memory.
const (
	maxTools  = 64 // open at once
	maxDenied = 16
)

// Run is one run of a CLI, as far as its stream has come. Only Excused and Finished are safe beside its other methods.
type Run struct {
	format     *Format
	report     func(activity.Report)
	transcript io.Writer

	line     []byte
	overlong bool

	tools []string // the ids of open calls
	// quietUntil is for how long the stream is known to have nothing to say, in Unix nanoseconds.
	quietUntil atomic.Int64
	inTool     atomic.Bool
	finished   atomic.Bool

	message string    // whose tokens were counted last
	counted int64     // tokens, since the CLI last gave a sum
	resetAt time.Time // of a limit that the vendor has named
	outcome Outcome
}

// Outcome is what a stream says of how its run ended.
type Outcome struct {
	// Finished means that the stream has said so. If the run failed, there is an Error.
	Finished bool
	Error    string
	Refusal  Refusal

	Answer string
	// Unusable says why the answer cannot be had as it was given, if it cannot.
	Unusable string
	// Denied names the tools that the agent was not allowed to use.
	Denied []string
}

// Start returns a Run. report gets the turn's reports, without its start and end, its ids and its model.
// transcript gets what a person would want to read, which leaves out the tools' arguments and results.
func (f *Format) Start(report func(activity.Report), transcript io.Writer) *Run {
	r := &Run{format: f, report: report, transcript: transcript}
	r.think(0)
	return r
}

// End reads what is left, and sums the stream up.
func (r *Run) End() Outcome {
	r.endLine()
	r.outcome.Finished = r.Finished()
	return r.outcome
}

// Finished reports whether the stream has said how the run ended, and has not gone on since.
func (r *Run) Finished() bool { return r.finished.Load() }

// Excused reports whether the run is in a tool call, or waits to ask its vendor again.
func (r *Run) Excused() bool { return r.inTool.Load() || time.Now().UnixNano() < r.quietUntil.Load() }

// think stands for a call to the model, after a pause. No stream shows where one begins.
func (r *Run) think(pause time.Duration) {
	r.report(activity.Report{Event: activity.EventModel, ExpectSeconds: seconds(pause)})
}

func (r *Run) alive() { r.report(activity.Report{Event: activity.EventOutput}) }

func (r *Run) said(text string) {
	r.alive()
	r.note(text)
}

func (r *Run) note(text string) {
	text = strings.TrimSpace(text)
	if text != "" {
		_, _ = io.WriteString(r.transcript, text+"\n") // it is only for people
	}
}

// used counts the tokens of one reply, which the stream may show several times.
func (r *Run) used(message string, tokens int64) {
	if message != r.message {
		r.message = message
		r.count(tokens)
	}
}

// usedInAll takes the CLI's own sum, which has what single replies did not show.
func (r *Run) usedInAll(tokens int64) {
	r.count(tokens - r.counted)
	r.counted = 0
}

func (r *Run) count(tokens int64) {
	const believable = 1 << 32
	if tokens > 0 && tokens < believable {
		r.counted += tokens
		r.report(activity.Report{Event: activity.EventOutput, Tokens: tokens})
	}
}

// called begins a tool call. One with no arguments to compare is never a repeat.
func (r *Run) called(id, tool string, arguments []byte, timeout time.Duration) {
	r.goesOn()
	r.setTools(append(r.tools[max(0, len(r.tools)+1-maxTools):], callID(id)))
	r.report(toolReport(id, tool, arguments, timeout))
	r.note("[" + label(tool) + "]")
}

func (r *Run) isOpen(id string) bool { return slices.Contains(r.tools, callID(id)) }

func (r *Run) returned(id string, result []byte, failed bool) {
	r.finish(resultReport(id, result, failed))
}

func (r *Run) finish(result activity.Report) {
	r.setTools(slices.DeleteFunc(r.tools, func(open string) bool { return open == result.Call }))
	r.report(result)
	r.think(0)
}

func (r *Run) setTools(open []string) {
	r.tools = open
	r.inTool.Store(len(open) > 0)
}

// skipped guesses what an overlong line was: the result of a tool if one was running, and else the answer.
func (r *Run) skipped() {
	r.note("[an event of over 8 MiB was skipped]")
	if len(r.tools) == 0 {
		r.alive()
		r.outcome.Answer, r.outcome.Unusable = "", "is too large"
		return
	}
	unlike := strconv.FormatInt(time.Now().UnixNano(), 36) // any other result
	r.finish(activity.Report{Event: activity.EventResult, Call: r.tools[len(r.tools)-1], Digest: unlike})
}

// goesOn forgets the trouble that the run has come through.
func (r *Run) goesOn() {
	r.outcome.Error, r.outcome.Refusal = "", Refusal{}
	r.finished.Store(false)
	r.quietUntil.Store(0)
}

// answered takes a JSON string as the answer so far.
func (r *Run) answered(text json.RawMessage) {
	r.goesOn()
	r.outcome.Answer, _ = decode[string](text)
	r.outcome.Unusable = ""
	if !input.IsText(text) {
		r.outcome.Unusable = "is not UTF-8"
	}
}

func (r *Run) denied(tool string) {
	tool = label(tool)
	if !slices.Contains(r.outcome.Denied, tool) && len(r.outcome.Denied) < maxDenied {
		r.note("[refused permission to use " + tool + "]")
		r.outcome.Denied = append(r.outcome.Denied, tool)
	}
}

// retrying is trouble that the CLI deals with by itself, after a pause.
func (r *Run) retrying(why string, refusal Refusal, pause time.Duration) {
	r.note(why)
	r.outcome.Error, r.outcome.Refusal = why, refusal
	r.quietUntil.Store(time.Now().Add(pause).UnixNano())
	if refusal.Reason == "" {
		r.think(pause)
		return
	}
	r.report(refusal.report())
}

func (r *Run) succeeded() {
	r.goesOn()
	r.finished.Store(true)
}

func (r *Run) failed(why string, refusal Refusal) {
	if why != r.outcome.Error {
		r.note(why)
	}
	r.outcome.Error, r.outcome.Refusal = cmp.Or(why, "it gave no reason"), refusal
	r.finished.Store(true)
	if refusal.Reason != "" {
		r.report(refusal.report())
	}
}

func toolReport(id, tool string, arguments []byte, timeout time.Duration) activity.Report {
	report := activity.Report{Event: activity.EventTool, Call: callID(id), Tool: label(tool), ExpectSeconds: seconds(timeout)}
	if len(arguments) > 0 {
		report.Digest = digest(arguments)
	}
	return report
}

func resultReport(id string, result []byte, failed bool) activity.Report {
	report := activity.Report{Event: activity.EventResult, Call: callID(id), Digest: digest(result), Outcome: activity.OutcomeOK}
	if failed {
		report.Outcome = activity.OutcomeError
	}
	return report
}

func callID(id string) string  { return digest([]byte(id)) }
func label(text string) string { return limits.Cut(text, limits.MaxName) }

func digest(data []byte) string {
	hash := fnv.New64a()
	_, _ = hash.Write(data) // it never fails
	return strconv.FormatUint(hash.Sum64(), 36)
}
