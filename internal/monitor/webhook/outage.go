package webhook

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// codeStoreUnavailable is never in the event log, which is in the store.
const codeStoreUnavailable fleet.Code = "STORE_UNAVAILABLE"

// outageAfter is how long passes fail before people are told. A restart of the store is no news.
const outageAfter = time.Minute

// outage is the present run of failed passes. It goes by passes, not by the
// sender's own reads, because a store with a full disk still answers those.
type outage struct {
	mu    sync.Mutex
	since time.Time
	cause error
	known bool // a pass has ended
}

func (o *outage) note(err error) {
	if !driver.StoreFailed(err) {
		err = nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause == nil {
		o.since = time.Now()
	}
	o.cause, o.known = err, true
}

func (o *outage) state() (since time.Time, known bool, cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.since, o.known, o.cause
}

func (o *outage) present() bool {
	_, _, cause := o.state()
	return cause != nil
}

// notices is what one receiver is told of outages.
type notices struct {
	openSince time.Time // zero unless an outage has been announced and its end has not
	unsent    []outbox  // at most an outage and its end
}

// sendNotices delivers the news of an outage, and of its end, ahead of any event.
func (r *receiver) sendNotices(ctx context.Context) error {
	n, now := &r.notices, time.Now()
	event := fleet.Event{At: now.UTC(), Code: codeStoreUnavailable, Severity: fleet.Critical, Subject: records.FleetSubject}
	switch since, known, cause := r.outage.state(); {
	case !n.openSince.IsZero() && known && cause == nil:
		event.Change, event.Detail = fleet.Resolved, "the store is back after "+human.Rough(now.Sub(n.openSince))
		n.openSince, n.unsent = time.Time{}, append(n.unsent, outbox{message: newMessage(r.store.String(), now, event)})
	case n.openSince.IsZero() && len(n.unsent) == 0 && cause != nil &&
		now.Sub(since) >= outageAfter && !muted(r.mutes, event, now):
		event.Change = fleet.Opened
		event.Detail = fmt.Sprintf("this monitor's passes have failed for %s, so it is watching nothing: %s",
			human.Rough(now.Sub(since)), cause)
		n.openSince, n.unsent = since, append(n.unsent, outbox{message: newMessage(r.store.String(), now, event)})
	}
	for len(n.unsent) > 0 {
		if _, err := r.try(ctx, &n.unsent[0]); err != nil {
			return err
		}
		if n.unsent[0].empty() {
			n.unsent = n.unsent[1:]
			r.markOutage(n.openSince)
		}
	}
	return nil
}

// outageMark names a file that says since when a receiver knows of an outage. The store cannot keep that, and
// a monitor that restarts meanwhile has to tell of the end. Without a folder for it, only this process knows.
func (r *receiver) outageMark() string {
	folder, err := succession.Folder()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, fmt.Sprintf("outage-%.8x", sha256.Sum256([]byte(r.to.key()+r.store.String()))))
}

func (r *receiver) markOutage(since time.Time) {
	if since.IsZero() {
		_ = os.Remove(r.outageMark())
	} else {
		_ = os.WriteFile(r.outageMark(), []byte(since.Format(time.RFC3339)), 0o600)
	}
}

// markedOutage returns the zero time if there is none.
func (r *receiver) markedOutage() time.Time {
	text, _ := os.ReadFile(r.outageMark())
	since, _ := time.Parse(time.RFC3339, string(text))
	return since
}
