package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	pollInterval = time.Second
	maxBackoff   = time.Minute
	// lease covers storing a message, sending it, and storing that it was sent.
	lease = 2*driver.CallTimeout + callTimeout
)

// receiver sends to one URL. One goroutine uses it.
type receiver struct {
	store      storeio.Store
	to         endpoint
	format     Format
	site       dashboard
	signingKey []byte
	least      fleet.Severity
	settle     time.Duration
	log        *slog.Logger
	afterSend  func(error)
	createdAt  time.Time

	outage  *outage
	notices notices
	// restUntil is the end of the rest that the receiver has asked this process for.
	restUntil time.Time
	failing   bool   // the last try failed
	refused   string // the id of the last message whose refusal was logged

	// As last read.
	cursor int64
	mutes  []records.Mute
}

func (r *receiver) run(ctx context.Context) {
	deliveries := timing.NewFailureLog(r.log,
		"alerts are not being delivered; they are kept and retried", "alerts are delivered again")
	for backoff := pollInterval; ; {
		more, err := false, r.sendNotices(ctx)
		if err == nil {
			more, err = r.step(ctx, r.settle)
		}
		pause := pollInterval
		switch {
		case errors.Is(err, driver.ErrConflict): // says nothing about the receiver
		case driver.StoreFailed(err):
			if !r.outage.present() { // else the monitor is saying so
				deliveries.Note(ctx, err)
			}
		case err != nil:
			deliveries.Note(ctx, err)
			pause, backoff = backoff, min(2*backoff, maxBackoff)
		default:
			if !r.failing {
				deliveries.Note(ctx, nil)
				backoff = pollInterval
			}
			if more {
				pause = 0
			}
		}
		if !timing.Sleep(ctx, max(random.Around(pause), time.Until(r.restUntil))) {
			return
		}
	}
}

// step sends at most one message, and reports whether there may be more to do at once.
// It returns driver.ErrConflict if another monitor is at work on this receiver, or it is resting.
func (r *receiver) step(ctx context.Context, settle time.Duration) (more bool, err error) {
	news, err := views.Of(r.store).News(ctx, r.to.key(), r.cursor, maxEvents)
	if err != nil {
		return false, err
	}
	record, view := news.Receiver, news.View
	b := backlog{now: view.Now, problems: news.Problems, events: news.Events, mutes: news.Mutes}
	r.mutes = b.mutes
	switch {
	case !record.Exists():
		return true, r.register(ctx)
	case record.Cursor != r.cursor: // the events were read from the wrong place
		r.cursor = record.Cursor
		return true, nil
	case running(record.LeaseUntil, view.Now, lease), running(record.NotBefore, view.Now, maxRest):
		return false, driver.ErrConflict
	}

	var m outbox
	if json.Unmarshal([]byte(record.Outbox), &m) != nil || m.empty() {
		n := b.newsFor(&record, r.least)
		if n.settling(b.now, settle) && len(b.events) < maxEvents {
			return false, nil
		}
		if len(b.events) > 0 {
			record.Cursor = b.events[len(b.events)-1].Seq
		}
		m = outbox{message: newMessage(r.store.String(), b.now, n.events...)}
		record.Told, record.Stories, record.Outbox = n.told, n.stories, m.stored()
	}
	if record.Outbox != "" {
		record.LeaseUntil = view.Now.Add(lease).Truncate(time.Millisecond)
	}
	tx := records.NewTx(view)
	tx.SaveReceiver(&record)
	if err := r.store.Commit(ctx, tx); err != nil {
		return false, err
	}
	if r.cursor = record.Cursor; record.Outbox == "" {
		return len(b.events) == maxEvents, nil
	}
	return true, r.deliver(ctx, m, record)
}

// running reports whether a time lies ahead. One that is too far ahead means that the store's clock stepped back.
func running(until, now time.Time, longest time.Duration) bool {
	return until.After(now) && until.Sub(now) <= 2*longest
}

// unlessConflict passes over a race that another monitor has won.
func unlessConflict(err error) error {
	if errors.Is(err, driver.ErrConflict) {
		return nil
	}
	return err
}

// register starts a new receiver at the moment that its Sender was made, however long the store has taken to answer.
func (r *receiver) register(ctx context.Context) error {
	cursor, view, err := views.Of(r.store).SeqBefore(ctx, r.createdAt)
	if err != nil {
		return err
	}
	record := records.Receiver{Key: r.to.key(), Cursor: cursor, SeenAt: view.Now}
	tx := records.NewTx(view)
	tx.SaveReceiver(&record)
	return unlessConflict(r.store.Commit(ctx, tx))
}

// deliver makes one try at the message that leased holds, stores what is left of it, and gives the lease back.
func (r *receiver) deliver(ctx context.Context, m outbox, leased records.Receiver) error {
	rest, failure := r.try(ctx, &m)

	// A monitor that is stopping takes a moment to leave neither a duplicate nor a lease to wait out.
	const lastWrite = 2 * time.Second
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWrite, cancel) })()
	var record records.Receiver
	err := r.store.Update(writing, func(tx *records.Tx) error {
		switch {
		case record.Outbox != leased.Outbox: // another monitor has gone on with it
			return nil
		case failure != nil && !record.LeaseUntil.Equal(leased.LeaseUntil): // another monitor is trying it
			return nil
		case rest > 0:
			record.NotBefore = tx.Now.Add(rest)
		}
		record.Outbox, record.LeaseUntil = m.stored(), time.Time{}
		tx.SaveReceiver(&record)
		return nil
	}, records.One(&record, leased.Key))
	if failure != nil {
		return failure
	}
	return err
}

// try sends the next form of a message. It returns an error only if the try after it has to wait.
func (r *receiver) try(ctx context.Context, o *outbox) (rest time.Duration, err error) {
	m := o.next()
	body := m.body(r.format, r.site)
	err = r.to.call(ctx, http.MethodPost, headers(r.signingKey, m.ID, time.Now(), body), body)
	if err != nil && ctx.Err() != nil { // says nothing about the receiver
		return 0, err
	}
	r.afterSend(err)
	result := o.advance(err)
	r.failing, r.restUntil = err != nil, time.Now().Add(result.rest)
	switch {
	case result.wait:
		return result.rest, err
	case err != nil && result.dropped != nil:
		r.log.Warn("an alert was refused in every form, and is given up",
			"code", result.dropped.Code, "subject", result.dropped.Subject, "error", err.Error())
	case err != nil && r.refused != o.ID:
		r.refused = o.ID
		r.log.Warn("a message was refused; trying a smaller one", "error", err.Error())
	}
	return 0, nil
}
