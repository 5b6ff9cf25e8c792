package activity

import (
	"slices"
	"time"
)

// The bounds of the rule for "nothing new".
const (
	maxRecent = 256 // finished calls that a call is compared with
	maxNamed  = 5   // tools that a message names
	// askedOften is how often a request must have been made before for another result to count towards a nudge.
	askedOften = 3
)

// novelty is what a finished tool call has brought.
type novelty int

const (
	fresh   novelty = iota // another request, or one that has seldom been made
	changed                // another result of a request that has often been made: it may be a counter or a cursor
	stale                  // nothing
)

// recentCalls are the latest finished tool calls, oldest first.
type recentCalls []pastCall

type pastCall struct {
	exact, shape uint64
	response
}

// couldRepeat reports whether some result would make a request stale.
func (recent recentCalls) couldRepeat(req request) bool {
	return req.exact != 0 && slices.ContainsFunc(recent, func(past pastCall) bool {
		return past.exact == req.exact || past.failed && past.shape == req.shape
	})
}

// add judges a call against the earlier ones, in any order, and remembers it.
func (recent *recentCalls) add(req request, res response) novelty {
	if req.exact == 0 {
		return fresh
	}
	found, asked := fresh, 0
	for _, past := range *recent {
		sameRequest := past.exact == req.exact
		sameResult := res.steady != 0 && past.failed == res.failed && past.steady == res.steady
		failsAlike := res.steady != 0 && res.failed && past.failed && past.shape == req.shape &&
			(sameResult || past.response.shape == res.shape)
		if sameRequest && sameResult || failsAlike {
			found = stale
			break
		}
		if sameRequest {
			asked++
		}
	}
	if found == fresh && asked >= askedOften {
		found = changed
	}
	*recent = appendLatest(*recent, maxRecent, pastCall{req.exact, req.shape, res})
	return found
}

// stretch is a number of things that happened from since to last, and the tools in them.
type stretch struct {
	count       int
	since, last time.Time
	tools       []string
}

func (s *stretch) extend(began, ended time.Time, tools ...string) {
	if s.count == 0 {
		s.since = began
	}
	s.count, s.last = s.count+1, latest(s.last, ended)
	s.tools = withTools(s.tools, tools...)
}

func (s *stretch) lasted() time.Duration { return s.last.Sub(s.since) }

// withTools adds names that are not there yet. It keeps one more than is shown, which stands for all the others.
func withTools(names []string, more ...string) []string {
	for _, name := range more {
		if name != "" && len(names) <= maxNamed && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// run is a stretch of stale calls, or of stale pieces of text, with nothing new among them.
type run struct {
	stretch
	// distinct has the different calls in it, with how long each last slept. waited is their sum: the sleep of one round.
	distinct map[uint64]time.Duration
	waited   time.Duration
	// repeats counts rounds of the distinct calls. It never falls, so a warning stays open when another call joins the loop.
	repeats int
}

func (r *run) add(identity uint64, waited time.Duration) {
	if r.distinct == nil {
		r.distinct = map[uint64]time.Duration{}
	}
	r.waited += waited - r.distinct[identity]
	r.distinct[identity] = waited
	r.repeats = max(r.repeats, r.count/len(r.distinct))
}

// repetition is what a turn's tool calls have repeated.
type repetition struct {
	recent  recentCalls
	loop    run
	polling stretch
	// score goes up with each call that brings little, and down with each fresh one. dull has the calls that raised it from 0.
	score int
	dull  stretch
}

// advance ends the loop and the polling: something is new.
func (r *repetition) advance() { r.loop, r.polling = run{}, stretch{} }

// finish takes a tool call that has its result, and reports whether it is a step.
func (r *repetition) finish(c call, res response, ended time.Time, poll time.Duration) (isStep bool) {
	found := r.recent.add(c.request, res)
	took := ended.Sub(c.began)
	if found == stale {
		identity, waited := c.exact^res.steady, time.Duration(0)
		if res.failed {
			identity = c.shape ^ res.shape
		}
		if c.mayWait {
			waited = took
		}
		r.loop.extend(c.began, ended, c.subject)
		r.loop.add(identity, waited)
	}
	polls := took >= poll && (!res.failed || c.mayWait) || r.loop.waited >= poll
	switch {
	case found == fresh:
		r.score = max(r.score-1, 0)
	case !polls:
		r.score++
		r.dull.extend(c.began, ended, c.subject)
	case c.mayWait: // the quick looks between two sleeps are polling too
		r.score = 0
	}
	if r.score == 0 {
		r.dull = stretch{}
	}

	switch {
	case found != stale:
		r.advance()
	case polls:
		r.loop = run{}
		r.polling.extend(c.began, ended, c.subject)
	case r.loop.repeats > 1:
		r.polling = stretch{}
	}
	return found != stale
}
