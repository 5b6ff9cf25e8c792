package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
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
	failure   error  // of the last try at a message
	refused   string // the id of the last message whose refusal was logged

	// As last read.
	cursor int64
	mutes  []records.Mute
	told   map[string]fleet.Severity
}

func (r *receiver) run(ctx context.Context) {
	deliveries := timing.NewFailureLog(r.log,
		"alerts are not being delivered; they are kept and retried", "alerts are delivered again")
	r.notices.openSince = r.markedOutage()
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
			if r.failure == nil {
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
	case record.Cursor < r.cursor && !maps.Equal(record.Told, r.told):
		record.Told = r.told // a restore has taken the record back, but not the receiver
		return true, r.save(ctx, view, &record)
	case record.Cursor != r.cursor: // the events were read from the wrong place
		r.cursor, r.told = record.Cursor, record.Told
		return true, nil
	case running(record.LeaseUntil, view.Now, lease), running(record.NotBefore, view.Now, maxRest):
		return false, driver.ErrConflict
	}

	var m outbox
	if json.Unmarshal([]byte(record.Outbox), &m) != nil || m.empty() {
		n := b.newsFor(&record, r.least, formats[r.format].pages)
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
	if err := r.save(ctx, view, &record); err != nil {
		return false, err
	}
	if r.cursor, r.told = record.Cursor, record.Told; record.Outbox == "" {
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
	record := records.Receiver{Key: r.to.key(), Cursor: cursor, SeenAt: view.Now, Told: r.told}
	return unlessConflict(r.save(ctx, view, &record))
}

func (r *receiver) save(ctx context.Context, view records.View, record *records.Receiver) error {
	tx := records.NewTx(view)
	tx.SaveReceiver(record)
	return r.store.Commit(ctx, tx)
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
	var failing records.Problem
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
		if ctx.Err() == nil {
			noteTry(tx, &record, &failing, r.failure)
		}
		tx.SaveReceiver(&record)
		return nil
	}, records.One(&record, leased.Key), records.One(&failing, failingKey(leased.Key)))
	if failure != nil {
		return failure
	}
	return err
}

// try sends the next form of a message. It returns an error only if the try after it has to wait.
func (r *receiver) try(ctx context.Context, o *outbox) (rest time.Duration, err error) {
	if formats[r.format].pages {
		o.Part = 1
	}
	notice := o.Notice
	err = r.send(ctx, o.next())
	if err != nil && ctx.Err() != nil { // says nothing about the receiver
		return 0, err
	}
	r.afterSend(err)
	result := o.advance(err)
	r.restUntil = time.Now().Add(result.rest)
	switch {
	case result.dropped != nil: // the fault was the event's
		r.failure = nil
	case err != nil || !notice: // a notice that arrives is not yet the message
		r.failure = err
	}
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

func (r *receiver) send(ctx context.Context, m message) error {
	format, header := formats[r.format], http.Header{"Content-Type": {"application/json"}}
	body := format.write(m.alert(r.site), r.to.url.Query().Get(format.needs), header)
	sign(header, r.signingKey, m.ID, time.Now(), body)
	return r.to.call(ctx, http.MethodPost, header, body)
}
