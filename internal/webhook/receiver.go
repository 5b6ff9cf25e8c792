package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/random"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	pollInterval = time.Second
	maxBackoff   = time.Minute
	// lease covers storing a message, sending it, and storing that it was sent.
	lease = 2*records.CallTimeout + callTimeout
)

// receiver sends to one URL. One goroutine uses it.
type receiver struct {
	store      records.Store
	to         endpoint
	format     Format
	signingKey []byte
	least      fleet.Severity
	settle     time.Duration
	log        *slog.Logger
	afterSend  func(error)
	createdAt  time.Time

	outage  *outage
	notices notices

	// As last read.
	cursor int64
	mutes  []records.Mute
}

func (r *receiver) run(ctx context.Context) {
	deliveries := loop.NewFailureLog(r.log.With("receiver", r.to.name), "alerts are not being delivered; they are kept and retried", "alerts are delivered again")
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
			deliveries.Note(ctx, nil)
			if backoff = pollInterval; more {
				pause = 0
			}
		}
		if !loop.Sleep(ctx, random.Around(pause)) {
			return
		}
	}
}

// step sends at most one message, and reports whether there may be more to do at once.
// It returns driver.ErrConflict if another monitor is at work on this receiver.
func (r *receiver) step(ctx context.Context, settle time.Duration) (more bool, err error) {
	var record records.Receiver
	var b backlog
	view, err := r.store.Read(ctx,
		records.One(&record, r.to.key()), records.Where(&b.problems),
		records.Some(&b.events, driver.Select{Where: []driver.Cond{{Field: driver.Seq, Op: driver.AtLeast, Value: r.cursor + 1}}, OrderBy: driver.Seq, Limit: maxEvents}),
		records.Where(&b.mutes))
	if err != nil {
		return false, err
	}
	b.now, r.mutes = view.Now, b.mutes
	switch left := record.LeaseUntil.Sub(view.Now); {
	case !record.Exists():
		return true, r.register(ctx)
	case record.Cursor != r.cursor: // the events were read from the wrong place
		r.cursor = record.Cursor
		return true, nil
	case left > 0 && left <= 2*lease: // a longer one means that the store's clock stepped back
		return false, driver.ErrConflict
	}

	var m message
	if json.Unmarshal([]byte(record.Outbox), &m) != nil || len(m.Events) == 0 {
		n := b.newsFor(record.Told, r.least)
		if n.settling(b.now, settle) && len(b.events) < maxEvents {
			return false, nil
		}
		if len(b.events) > 0 {
			record.Cursor = b.events[len(b.events)-1].Seq
		}
		m = newMessage(r.store.String(), b.now, n.events...)
		if record.Told, record.Outbox = n.told, ""; len(m.Events) > 0 {
			record.Outbox = string(encode(m))
		}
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

// unlessConflict passes over a race that another monitor has won.
func unlessConflict(err error) error {
	if errors.Is(err, driver.ErrConflict) {
		return nil
	}
	return err
}

// register starts a new receiver at the moment that its Sender was made, however long the store has taken to answer.
func (r *receiver) register(ctx context.Context) error {
	var latest, since []records.Event
	view, err := r.store.Read(ctx, records.Some(&latest, driver.Select{
		Where: []driver.Cond{{Field: driver.Seq, Op: driver.AtLeast, Value: int64(0)}}, OrderBy: driver.Seq, Descending: true, Limit: 1,
	}))
	if err != nil {
		return err
	}
	const stampPrecision = time.Millisecond
	start := view.Now.Add(-time.Since(r.createdAt) - stampPrecision)
	view, err = r.store.Read(ctx, records.Some(&since, driver.Select{
		Where: []driver.Cond{{Field: driver.At, Op: driver.AtLeast, Value: start}}, OrderBy: driver.Seq, Limit: 1,
	}))
	if err != nil {
		return err
	}
	record := records.Receiver{Key: r.to.key()}
	if len(latest) > 0 {
		record.Cursor = latest[0].Seq
	}
	if len(since) > 0 {
		record.Cursor = min(record.Cursor, since[0].Seq-1)
	}
	tx := records.NewTx(view)
	tx.SaveReceiver(&record)
	return unlessConflict(r.store.Commit(ctx, tx))
}

// deliver sends the message that leased holds, and gives the lease back.
func (r *receiver) deliver(ctx context.Context, m message, leased records.Receiver) error {
	failure := r.send(ctx, m)

	// A monitor that is stopping takes a moment to leave neither a duplicate nor a lease to wait out.
	const lastWrite = 2 * time.Second
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWrite, cancel) })()
	var record records.Receiver
	err := r.store.Update(writing, func(tx *records.Tx) error {
		switch {
		case record.Outbox != leased.Outbox: // another monitor has finished it
			return nil
		case failure == nil:
			record.Outbox = ""
		case !record.LeaseUntil.Equal(leased.LeaseUntil): // another monitor is trying it
			return nil
		}
		record.LeaseUntil = time.Time{}
		tx.SaveReceiver(&record)
		return nil
	}, records.One(&record, leased.Key))
	if failure != nil {
		return failure
	}
	return err
}

func (r *receiver) send(ctx context.Context, m message) error {
	body := m.body(r.format)
	err := r.to.call(ctx, http.MethodPost, headers(r.signingKey, m.ID, time.Now(), body), body)
	if ctx.Err() == nil {
		r.afterSend(err)
	}
	return err
}
