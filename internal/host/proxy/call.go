package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// call is one request for a model's reply. It is the transport of that request, and one goroutine uses it.
type call struct {
	proxy *Proxy
	api   *api
	to    route
	turn  *turn
	ctx   context.Context // ends when the client leaves, or with a stopError
	cut   context.CancelCauseFunc

	// The request, until it has been sent.
	held     *buffer
	rest     io.Reader // of one that was not read whole
	nudges   []*edit
	askUsage *edit
	release  func()

	id, model, final string
	isNew, readable  bool
	inputSize        int

	sent       atomic.Bool // the vendor may have begun to work
	finished   bool
	reply      reply
	reportedAt time.Time
}

// begin reads a request, and reports the results that it carries. The host's reply decides whether it is sent.
func (p *Proxy) begin(r *http.Request, api *api, to route) (*call, *http.Request) {
	c := &call{proxy: p, api: api, to: to, held: &buffer{room: requestRoom}}
	c.ctx, c.cut = context.WithCancelCause(r.Context())
	c.release = sync.OnceFunc(c.held.release)
	asked, tail := &request{api: api}, []message(nil)
	if r.Header.Get("Content-Encoding") != "" || !c.held.fill(c.ctx, r.Body, r.ContentLength) {
		c.rest = r.Body
	} else {
		p.safely(func() {
			read := readRequest(api, c.held.bytes)
			tail, c.final = read.tail(), read.finalTool()
			asked = read
		})
	}
	c.readable, c.inputSize = len(asked.messages) > 0, max(len(c.held.bytes), int(r.ContentLength))-asked.media
	if c.model = cmp.Or(geminiModel(to.rest), asked.model); limits.OptionalName("model", c.model) != nil {
		c.model = ""
	}
	if !to.rejectsUsage.Load() {
		c.askUsage = asked.askUsage
	}

	c.turn, c.isNew = p.turns.take(to.agent, asked, tail, c.cut)
	if c.isNew && p.Claim != nil {
		c.turn.task, c.turn.token = p.Claim(to.agent, r.Header.Get(taskHeader))
	}
	p.safely(func() { c.announce(asked, tail) })
	return c, r.WithContext(c.ctx)
}

// safely keeps a fault in reading a call from breaking it.
func (p *Proxy) safely(read func()) {
	defer func() {
		if recover() != nil { // its value could quote the call
			p.Log.Warn("the proxy could not read a call, and has passed it on",
				"next", "This is a bug in lubdub: please report it.")
		}
	}()
	read()
}

func (c *call) announce(asked *request, added []message) {
	t := c.turn
	var reports []activity.Report
	if c.isNew {
		reports = append(reports, activity.Report{Event: activity.EventStart})
	}
	if t.awaitsResults {
		if t.extendedBy(asked) && countResults(added) < len(t.calls) { // some clients put each call beside its result
			if all := asked.since(t.length); countResults(all) > 0 {
				added = all
			}
		}
		reports = append(reports, resultsOf(t.calls, added)...)
	}
	t.awaitsResults, t.length, t.context = false, len(asked.prefixes), asked.context
	if t.length > 0 {
		t.prefix = asked.prefixes[t.length-1]
	}
	if c.ctx.Err() != nil && c.stop() != nil {
		return // its end has been reported
	}
	t.serial++
	c.id = "m" + strconv.Itoa(t.serial)
	c.report(append(reports, activity.Report{Event: activity.EventModel, Call: c.id, Model: c.model})...)
	texts, latest := c.proxy.turns.nudgesFor(t, asked, added)
	if latest != nil && c.stop() == nil {
		c.proxy.Log.Warn("nudged the model: " + latest.Why())
	}
	for i, text := range texts {
		c.nudges = append(c.nudges, asked.nudge(i, text))
	}
}

func countResults(added []message) (n int) {
	for _, m := range added {
		n += len(m.results)
	}
	return n
}

// resultsOf pairs calls with results: by id, else in order. With no results at all, the added messages are each call's.
func resultsOf(calls []openCall, added []message) (reports []activity.Report) {
	var results []result
	for _, m := range added {
		results = append(results, m.results...)
	}
	for i, call := range calls {
		at := slices.IndexFunc(results, func(r result) bool { return r.id != "" && r.id == call.vendorID })
		if at < 0 && len(results) == len(calls) {
			at = i
		}
		report := activity.Report{Event: activity.EventResult, Call: call.id}
		var text excerpt
		switch {
		case at >= 0:
			text.addContent(results[at].content)
			if report.Text = new(text.String()); results[at].failed {
				report.Outcome = activity.OutcomeError
			}
		case len(results) == 0:
			for _, m := range added {
				text.addContent(m.said)
			}
			report.Text = new(text.String())
		}
		reports = append(reports, report)
	}
	return reports
}

func (c *call) report(reports ...activity.Report) {
	for i := range reports {
		reports[i] = c.turn.report(reports[i])
	}
	c.proxy.reports.send(reports...)
}

// stop returns the stopError that has cut the call, if one has.
func (c *call) stop() error {
	if stop, stopped := errors.AsType[stopError](context.Cause(c.ctx)); stopped {
		return stop
	}
	return nil
}

// RoundTrip sends the request, unless its turn has been stopped, and has the reply read as it passes.
func (c *call) RoundTrip(out *http.Request) (*http.Response, error) {
	response, err := c.ask(out)
	if err != nil {
		c.finish(ending{err: err, told: true})
		return nil, cmp.Or(c.stop(), err)
	}
	response.Body = c.watch(response)
	return response, nil
}

func (c *call) ask(out *http.Request) (*http.Response, error) {
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	if out.Header.Get("Accept-Encoding") != "" {
		out.Header.Set("Accept-Encoding", "identity") // every client takes that, and it can be read as it comes
	}
	if c.askUsage == nil {
		return c.send(out, c.release)
	}
	// A few servers reject a field that they do not know. They get the request as the client wrote it.
	defer c.release()
	response, err := c.send(out, func() {})
	if err != nil || response.StatusCode != http.StatusBadRequest && response.StatusCode != http.StatusUnprocessableEntity {
		return response, err
	}
	complaint, _ := io.ReadAll(io.LimitReader(response.Body, activity.MaxText)) // an error comes again with the rest
	if !bytes.Contains(complaint, []byte("stream_options")) && !bytes.Contains(complaint, []byte("include_usage")) {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(complaint), response.Body), response.Body}
		return response, nil
	}
	_ = response.Body.Close()
	c.askUsage = nil
	if response, err = c.send(out, func() {}); err == nil && response.StatusCode == http.StatusOK {
		c.to.rejectsUsage.Store(true)
	}
	return response, err
}

func (c *call) send(out *http.Request, sent func()) (*http.Response, error) {
	body := &upload{pieces: edited(c.held.bytes, append(c.nudges, c.askUsage)...), rest: c.rest, sent: sent}
	trace := &httptrace.ClientTrace{WroteHeaders: func() { c.sent.Store(true) }}
	out = out.WithContext(httptrace.WithClientTrace(out.Context(), trace))
	if out.Body = body; c.rest == nil {
		out.ContentLength, out.TransferEncoding = 0, nil
		for _, piece := range body.pieces {
			out.ContentLength += int64(len(piece))
		}
	}
	return sharedTransport().RoundTrip(out)
}

// close finishes a call whose client has gone before the reply's end.
func (c *call) close() {
	c.finish(ending{err: context.Canceled})
	c.cut(nil)
	c.release()
}
