package views

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// EventFilter selects events. Empty fields select all.
type EventFilter struct {
	From  int64 // the first Seq
	Since time.Duration
	Limit int // how many to take: the first with From, else the latest; zero is all
	Agent string
	Task  string
	Code  fleet.Code
}

// Events lists the events that match, in the order in which they were stored.
// A cursor leads back through the log; From leads forward, and gives no cursor.
func (r Reader) Events(ctx context.Context, f EventFilter, cursor string) (Page[fleet.Event], error) {
	page := Page[fleet.Event]{Items: []fleet.Event{}}
	s, err := r.searchFor(ctx, f, cursor)
	for more := err == nil; more && (f.Limit == 0 || len(page.Items) <= f.Limit); {
		var found []fleet.Event
		found, more, err = s.next(ctx, wanted(f.Limit, len(page.Items)))
		page.Items = append(page.Items, found...)
	}
	if f.Limit > 0 && len(page.Items) > f.Limit {
		page.Items = page.Items[:f.Limit]
		if f.From == 0 {
			page.Next = strconv.FormatInt(page.Items[f.Limit-1].Seq, 10)
		}
	}
	slices.SortFunc(page.Items, bySeq)
	return page, err
}

func bySeq(a, b fleet.Event) int { return cmp.Compare(a.Seq, b.Seq) }

// search goes through the log, between two numbers that close in as it does.
type search struct {
	EventFilter
	store       storeio.Store
	where       []driver.Cond
	first, last int64
}

func (r Reader) searchFor(ctx context.Context, f EventFilter, cursor string) (*search, error) {
	err := cmp.Or(checkLimit(f.Limit), limits.OptionalName("agent filter", f.Agent),
		limits.OptionalName("task filter", f.Task), limits.OptionalName("code filter", string(f.Code)))
	if err != nil {
		return nil, err
	}
	s := &search{EventFilter: f, store: r.store, first: f.From, last: math.MaxInt64}
	if cursor != "" {
		before, err := strconv.ParseInt(cursor, 10, 64)
		switch {
		case err != nil || before < 1:
			return nil, badCursor(cursor)
		case f.From != 0:
			return nil, errs.Invalidf("a cursor leads back through the events, and a first number forward; give one of them")
		}
		s.last = before - 1
	}
	if f.Code != "" {
		s.where = append(s.where, driver.Is(driver.Code, strings.ToUpper(string(f.Code))))
	}
	if f.Since == 0 {
		return s, nil
	}
	start, err := r.startOf(ctx, f.Since)
	if err != nil {
		return nil, err
	}
	// An event is stored within a call's time of its own, so all of the period's come after this one.
	var earlier []records.Event
	_, err = r.store.Read(ctx, records.Some(&earlier, driver.Select{
		Where: []driver.Cond{atMost(driver.At, start.Add(-2*driver.CallTimeout))}, OrderBy: driver.At, Descending: true,
		Limit: 1,
	}))
	if len(earlier) > 0 {
		s.first = max(s.first, earlier[0].Seq+1)
	}
	s.where = append(s.where, atLeast(driver.At, start))
	return s, err
}

// next returns those of the next n events that match, in the order of the search.
func (s *search) next(ctx context.Context, n int) (events []fleet.Event, more bool, err error) {
	read := func(into *[]records.Event, about ...driver.Cond) records.Part {
		where := slices.Concat(about, s.where, []driver.Cond{atLeast(driver.Seq, s.first), atMost(driver.Seq, s.last)})
		return records.Some(into, driver.Select{Where: where, OrderBy: driver.Seq, Descending: s.From == 0, Limit: n})
	}
	// By subject too, since events that an earlier release stored have neither agent nor task.
	var found, others []records.Event
	parts := []records.Part{read(&found)}
	if s.Task != "" {
		parts = []records.Part{read(&found, driver.Is(driver.Subject, s.Task))}
	} else if s.Agent != "" {
		parts = []records.Part{read(&found, driver.Is(driver.Subject, s.Agent)), read(&others, driver.Is("agent", s.Agent))}
	}
	if _, err := s.store.Read(ctx, parts...); err != nil {
		return nil, false, err
	}
	for _, event := range append(found, others...) {
		events = append(events, attributed(event.Event))
	}
	slices.SortFunc(events, bySeq)
	if s.From == 0 {
		slices.Reverse(events)
	}
	events = slices.Compact(events)
	if more = len(events) >= n; more {
		events = events[:n]
		if reached := events[n-1].Seq; s.From == 0 {
			s.last = reached - 1
		} else {
			s.first = reached + 1
		}
	}
	return slices.DeleteFunc(events, func(e fleet.Event) bool { return !s.admits(e) }), more, nil
}

// admits tells an agent from a task of the same name.
func (s *search) admits(e fleet.Event) bool {
	if e.Agent == "" && e.Task == "" {
		return s.Agent == "" || s.Task == ""
	}
	return (s.Agent == "" || e.Agent == s.Agent) && (s.Task == "" || e.Task == s.Task)
}

// attributed gives an event of an earlier release its agent or task, where the code tells.
func attributed(e fleet.Event) fleet.Event {
	if e.Agent == "" && e.Task == "" {
		e.Agent, e.Task = records.AgentOrTask(e.Code, e.Subject)
	}
	return e
}
