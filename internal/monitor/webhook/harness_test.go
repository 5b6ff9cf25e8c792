package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const secretPath = "/T000/s3cr3t"

type request struct {
	header http.Header
	body   []byte
	payload
}

func (r request) id() string { return r.header.Get("Webhook-Id") }

// inbox is a real HTTP receiver. It runs outside any bubble, whose time stands still while a request is on its way.
type inbox struct {
	url string

	mu                sync.Mutex
	judge             func(request, http.ResponseWriter) (status int)
	accepted, refused []request
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{}
	in.answer(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := request{header: r.Header}
		got.body, _ = io.ReadAll(r.Body)
		_ = json.Unmarshal(got.body, &got.payload) // a ping has none
		in.mu.Lock()
		defer in.mu.Unlock()
		status := in.judge(got, w)
		if status == http.StatusOK {
			in.accepted = append(in.accepted, got)
		} else {
			in.refused = append(in.refused, got)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "said no\nto %s, or s3cr3t", r.RequestURI)
	}))
	t.Cleanup(server.Close)
	in.url = server.URL + secretPath
	return in
}

func (in *inbox) answer(status int) {
	in.answerBy(func(request, http.ResponseWriter) int { return status })
}

func (in *inbox) answerBy(judge func(request, http.ResponseWriter) int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.judge = judge
}

// take returns the requests since it was last called.
func (in *inbox) take() (accepted, refused []request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	accepted, refused, in.accepted, in.refused = in.accepted, in.refused, nil, nil
	return accepted, refused
}

// heard is take for the accepted events alone, each as "opened a critical".
func (in *inbox) heard() (events []string) {
	accepted, _ := in.take()
	return eventsOf(accepted)
}

func eventsOf(requests []request) (events []string) {
	for _, r := range requests {
		for _, e := range r.Data.Events {
			events = append(events, fmt.Sprint(e.Change, " ", e.Subject, " ", e.Severity))
		}
	}
	return events
}

// scene is a fleet and one receiver.
type scene struct {
	*fleettest.Fleet
	*inbox
}

func onFakeTime(t *testing.T, test func(s scene)) {
	in := newInbox(t)
	fleettest.Bubble(t, func(f *fleettest.Fleet) { test(scene{f, in}) })
}

func (s scene) sender(o Options) *Sender {
	o.URLs, o.Logger = append(o.URLs, s.url), cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return fleettest.Must(New(s.DB, o))
}

// run keeps a loop going until stop is called or the test ends.
func (s scene) run(loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Ctx)
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle lets enough fake time pass for any message to be sent.
func settle() { elapse(10 * time.Second) }

func (s scene) onProblem(subject string, change func(*records.Tx, *records.Problem)) {
	s.Helper()
	var problem records.Problem
	s.OK(storeio.From(s.DB).Update(s.Ctx, func(tx *records.Tx) error {
		change(tx, &problem)
		return nil
	}, records.One(&problem, records.ProblemKey(fleet.CodeCheck, subject))))
}

func (s scene) raise(subject string, severity fleet.Severity) {
	s.onProblem(subject, func(tx *records.Tx, p *records.Problem) {
		tx.Raise(p, records.Finding{Code: fleet.CodeCheck, Severity: severity, Subject: subject, Detail: "trouble"})
	})
}

func (s scene) resolve(subject string) {
	s.onProblem(subject, func(tx *records.Tx, p *records.Problem) { tx.Resolve(p, "over") })
}

// act records a critical action for each subject, and returns them as heard would.
func (s scene) act(subjects ...string) (events []string) {
	s.onProblem("none", func(tx *records.Tx, _ *records.Problem) {
		events = nil
		for _, subject := range subjects {
			tx.Record(fleet.CodeTaskOrphan, fleet.Critical, subject, fleet.Action, "released")
			events = append(events, "action "+subject+" critical")
		}
	})
	return events
}

func taskIDs(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("t", i))
	}
	return names
}
