package agentapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// queued is a report that waits for the host.
type queued struct {
	activity.Report
	at     time.Time
	number int64 // 0 for one that is told again
}

// size is about what a report takes in memory.
func (q *queued) size() int {
	const bare = 512
	size := bare + len(q.Arguments) + len(q.Error)
	if q.Text != nil {
		size += len(*q.Text)
	}
	return size
}

func (q *queued) hasUsage() bool { return q.Tokens != 0 || q.Usage != fleet.Usage{} }

// isSignOfLife reports whether any later report of its turn says as much.
func (q *queued) isSignOfLife() bool { return q.Event == activity.EventOutput && !q.hasUsage() }

const (
	// maxQueued is the size at which the queue sheds reports.
	maxQueued = 16 << 20
	// maxSent keeps a batch under the limit of a body, even with every byte escaped.
	maxSent = 1 << 20
)

// reportQueue holds reports in order. When a host is away or slow it sheds signs of life, and then calls that are over.
// It never sheds a start, an end, a refusal or a usage.
type reportQueue struct {
	reports []queued
	size    int
	kept    int   // the size after the last shedding, which no shedding can lower
	count   int64 // of all that were ever pushed
}

func (q *reportQueue) push(next queued) {
	q.count++
	next.number = q.count
	if last := len(q.reports) - 1; last >= 0 {
		if before := &q.reports[last]; before.isSignOfLife() && before.Text == nil && before.turn() == next.turn() {
			q.reports, q.size = q.reports[:last], q.size-before.size()
		}
	}
	q.reports, q.size = append(q.reports, next), q.size+next.size()
	if q.size > max(maxQueued, 2*q.kept) {
		q.shed()
	}
}

func (q *queued) turn() turnKey { return turnKey{q.Agent, q.Turn} }

func (q *reportQueue) shed() {
	if q.keep(withoutSignsOfLife(q.reports)); q.size > maxQueued/2 {
		q.keep(withoutEndedCalls(q.reports))
	}
	q.kept = q.size
}

func (q *reportQueue) keep(reports []queued) {
	q.reports, q.size = reports, 0
	for i := range reports {
		q.size += reports[i].size()
	}
}

// withoutSignsOfLife keeps only those that are the latest word of their turns.
func withoutSignsOfLife(reports []queued) (kept []queued) {
	hasLater := map[turnKey]bool{}
	for _, report := range slices.Backward(reports) {
		if !report.isSignOfLife() || !hasLater[report.turn()] {
			kept = append(kept, report)
		}
		hasLater[report.turn()] = true
	}
	slices.Reverse(kept)
	return kept
}

// withoutEndedCalls leaves only the usage of a call whose beginning and result are both queued.
func withoutEndedCalls(reports []queued) []queued {
	type callKey struct {
		turn turnKey
		id   string
	}
	begun := map[callKey]*queued{}
	for i := range reports {
		report := &reports[i]
		key := callKey{report.turn(), report.Call}
		switch beginning := begun[key]; {
		case report.Event == activity.EventModel || report.Event == activity.EventTool:
			begun[key] = report
		case report.Event == activity.EventResult && beginning != nil:
			delete(begun, key)
			report.Text, report.Model, beginning.Event = nil, cmp.Or(report.Model, beginning.Model), ""
			if !report.hasUsage() {
				report.Event = activity.EventOutput
			}
		}
	}
	return withoutSignsOfLife(slices.DeleteFunc(reports, func(report queued) bool { return report.Event == "" }))
}

// take removes a batch from the front. last is the number up to which no report is left.
func (q *reportQueue) take() (batch []queued, last int64) {
	n, size := 0, 0
	for ; n < len(q.reports) && size < maxSent; n++ {
		size += q.reports[n].size()
	}
	batch, q.reports, q.size = q.reports[:n:n], q.reports[n:], q.size-size
	if len(q.reports) == 0 {
		q.reports, q.kept = nil, 0
		return batch, q.count
	}
	return batch, q.reports[0].number - 1
}

func (q *reportQueue) putBack(reports []queued) {
	if len(reports) > 0 {
		q.keep(slices.Concat(reports, q.reports))
	}
}

// shortened cuts a report's text and arguments to what a client may send.
func shortened(report activity.Report) activity.Report {
	if report.Text != nil {
		report.Text = new(cutText(*report.Text))
	}
	if len(report.Arguments) <= activity.MaxText {
		return report
	}
	text := string(report.Arguments)
	_ = json.Unmarshal(report.Arguments, &text)       // a string, such as one that was cut before, is not quoted again
	report.Arguments, _ = json.Marshal(cutText(text)) // a string always encodes
	return report
}

// cutText puts a hash in place of what it cuts, so that texts which differ only there still differ.
func cutText(text string) string {
	const hashSize = 2 * sha256.Size
	if len(text) <= activity.MaxText {
		return text
	}
	head, rest := text[:activity.MaxText-hashSize], text[activity.MaxText-hashSize:]
	return fmt.Sprintf("%s%x", strings.ToValidUTF8(head, ""), sha256.Sum256([]byte(rest)))
}
