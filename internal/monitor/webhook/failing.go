package webhook

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// failingAfter is how long a receiver takes nothing before the others hear of it. A restart of it is no news.
	failingAfter = 30 * time.Second
	// droppedAfter is how long no monitor has tried a failing receiver before it counts as taken out of use.
	droppedAfter = 3 * maxBackoff
)

// failingSubject names a receiver by its hash: its URL is a secret, and monitors may list theirs in any order.
func failingSubject(key string) string { return fmt.Sprintf("receiver-%.6s", key) }

func failingKey(key string) string {
	return records.ProblemKey(fleet.CodeAlertsFailing, failingSubject(key))
}

// noteTry keeps ALERTS_FAILING open for as long as a receiver's messages do not arrive.
func noteTry(tx *records.Tx, r *records.Receiver, problem *records.Problem, failure error) {
	if failure == nil {
		r.FailingSince = time.Time{}
		tx.Resolve(problem, "it takes alerts again")
		return
	}
	if r.SeenAt = tx.Now; r.FailingSince.IsZero() {
		r.FailingSince = tx.Now
	}
	if lasted := tx.Now.Sub(r.FailingSince); lasted >= failingAfter {
		tx.Raise(problem, records.Finding{
			Code: fleet.CodeAlertsFailing, Severity: fleet.Critical, Subject: failingSubject(r.Key),
			Detail: fmt.Sprintf("alerts have not arrived for %s, and are kept: %s. Try it with `lubdub alert test`",
				human.Rough(lasted), failure),
		})
	}
}
