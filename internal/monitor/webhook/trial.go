package webhook

import (
	"context"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// codeAlertTest is only ever sent.
const codeAlertTest fleet.Code = "ALERT_TEST"

// Trial is how a receiver took a test message.
type Trial struct {
	Receiver string `json:"receiver"`
	Format   Format `json:"format"`
	Error    string `json:"error,omitempty"`
}

// Test sends one message to each receiver, whatever the filter and the mutes say. It does not contact the store.
func (s *Sender) Test(ctx context.Context) []Trial {
	trials := make([]Trial, len(s.receivers))
	var all sync.WaitGroup
	for i, r := range s.receivers {
		all.Go(func() {
			now := time.Now().UTC()
			trials[i] = Trial{Receiver: r.to.name, Format: r.format}
			if err := r.send(ctx, newMessage(s.store.String(), now, fleet.Event{
				At: now, Code: codeAlertTest, Severity: fleet.Warning, Subject: records.FleetSubject, Change: fleet.Action,
				Detail: "this is a test, and nothing is wrong: alerts arrive here",
			})); err != nil {
				trials[i].Error = errs.Text(err)
			}
		})
	}
	all.Wait()
	return trials
}
