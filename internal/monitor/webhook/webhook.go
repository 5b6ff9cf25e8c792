// Package webhook tells people what the monitor finds: by webhooks, and by
// pinging a dead-man's switch.
//
// The store's event log is the authority. Each receiver has a record with a
// cursor into it. A message is stored in that record before it is sent and
// removed once it is acknowledged, so whichever monitor retries it, after
// whatever crash, sends the same id and events before anything later. A lease
// keeps monitors from sending at once; losing it costs a duplicate at worst.
//
// A receiver that fails is retried for ever, and holds up only itself. A
// message that it does not take is made smaller, and holds up nothing. A store
// that fails is the one thing reported without the store, by each monitor.
package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Options configures a Sender.
type Options struct {
	URLs []string
	// Secret signs each message as Standard Webhooks do. With none, messages are not signed.
	Secret   string
	Format   Format         // by default, the one that each URL's service takes
	Severity fleet.Severity // the least that is sent; default warning
	// PublicURL is where people open the dashboard. With none, messages have no link.
	PublicURL string
	// Ping is the URL of a dead-man's switch, if there is one.
	Ping string
	// Interval is the time between the monitor's passes: how far one cause's events can lie apart.
	Interval time.Duration
	Logger   *slog.Logger
	// AfterSend is called after each try to deliver a message.
	AfterSend func(error)
}

// Sender delivers a fleet's events to receivers, and pings.
type Sender struct {
	store     storeio.Store
	pinger    *pinger // nil with no Ping
	receivers []*receiver
	outage    *outage
}

// New returns a Sender. It does not contact the store. Call it before the first
// pass: a receiver that the store does not know starts at this moment.
func New(db *fleet.DB, o Options) (*Sender, error) {
	o.Format, o.Severity = human.Tidy(o.Format), cmp.Or(human.Tidy(o.Severity), fleet.Warning)
	if _, known := formats[o.Format]; !known && o.Format != "" {
		return nil, errs.Invalidf("%.64q is not a webhook format; use one of %s", o.Format, Formats())
	}
	if !slices.Contains([]fleet.Severity{fleet.Info, fleet.Warning, fleet.Critical}, o.Severity) {
		return nil, errs.Invalidf("%.64q is not a severity; use info, warning or critical", o.Severity)
	}
	key, err := signingKey(o.Secret)
	if err != nil {
		return nil, err
	}
	if o.AfterSend == nil {
		o.AfterSend = func(error) {}
	}
	site, err := newDashboard(o.PublicURL)
	if err != nil {
		return nil, err
	}
	s, log := &Sender{store: storeio.From(db), outage: &outage{}}, cmp.Or(o.Logger, slog.Default())
	if o.Ping != "" {
		s.pinger, err = newPinger(o.Ping, log)
		if err != nil {
			return nil, err
		}
	}
	for i, address := range o.URLs {
		to, err := newEndpoint(fmt.Sprint("webhook ", i+1), address)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(s.receivers, func(r *receiver) bool { return r.to.key() == to.key() }) {
			continue
		}
		format := cmp.Or(o.Format, formatOf(to.url))
		if err := formats[format].checkURL(to); err != nil {
			return nil, err
		}
		s.receivers = append(s.receivers, &receiver{
			store: s.store, to: to, format: format, site: site, signingKey: key,
			least: o.Severity, settle: settleTime(o.Interval),
			log: log.With("receiver", to.name), afterSend: o.AfterSend, outage: s.outage, createdAt: time.Now(),
		})
	}
	return s, nil
}

// NotePass takes the outcome of a pass, to ping after a good one and report lasting failure. It does not block.
func (s *Sender) NotePass(err error) {
	s.outage.note(err)
	if s.pinger != nil {
		s.pinger.notePass(err)
	}
}

// Run delivers until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, r := range s.receivers {
		all.Go(func() { r.run(ctx) })
	}
	if s.pinger != nil {
		all.Go(func() { s.pinger.run(ctx) })
	}
	for timing.Sleep(ctx, time.Minute) {
		_ = s.prune(ctx) // the passes report a store that fails
	}
	all.Wait()
}

// Flush delivers what is waiting, with no pause to let events settle and no
// retry. What it cannot deliver stays in the store. It is an alternative to Run.
func (s *Sender) Flush(ctx context.Context) error {
	errs := make([]error, len(s.receivers))
	var all sync.WaitGroup
	for i, r := range s.receivers {
		all.Go(func() {
			for more := true; more && errs[i] == nil; {
				more, errs[i] = r.step(ctx, 0)
			}
			errs[i] = unlessConflict(errs[i])
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// AfterOnePass does for a monitor that makes a single pass what Run does beside many, and returns the first trouble.
func (s *Sender) AfterOnePass(ctx context.Context, passErr error) error {
	if passErr != nil {
		_ = s.Flush(ctx) // it probably fails for the same cause, and what it leaves is kept
		return passErr
	}
	var pingErr error
	if s.pinger != nil {
		pingErr = s.pinger.ping(ctx)
	}
	return errors.Join(s.Flush(ctx), pingErr, s.prune(ctx))
}
