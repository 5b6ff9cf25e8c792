package spend

import "time"

// Period is what a budget is for.
type Period string

// The periods. The last three go by the UTC calendar.
const (
	Turn  Period = "turn"
	Task  Period = "task"
	Hour  Period = "hour"
	Day   Period = "day"
	Month Period = "month"
)

// Periods lists them, shortest first.
func Periods() []Period { return []Period{Turn, Task, Hour, Day, Month} }

// OnCalendar reports whether the period is an hour, a day or a month.
func (p Period) OnCalendar() bool { return p == Hour || p == Day || p == Month }

// Bounds returns the start and the end of the hour, day or month that has a time.
func (p Period) Bounds(at time.Time) (start, end time.Time) {
	at = at.UTC()
	if p == Month {
		start = time.Date(at.Year(), at.Month(), 1, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 1, 0)
	}
	length := time.Hour
	if p == Day {
		length *= 24
	}
	return at.Truncate(length), at.Truncate(length).Add(length)
}

// Totals is what was spent in the hour, the day and the month of the latest spending. The json tags are the stored format.
type Totals struct {
	At    time.Time `json:"at"`
	Hour  Spent     `json:"hour,omitzero"`
	Day   Spent     `json:"day,omitzero"`
	Month Spent     `json:"month,omitzero"`
}

// At returns the totals of one spending.
func (s Spent) At(at time.Time) Totals { return Totals{at.UTC(), s, s, s} }

// In returns what was spent in the hour, day or month that has now.
func (t Totals) In(p Period, now time.Time) Spent {
	if start, end := p.Bounds(now); t.At.Before(start) || !t.At.Before(end) {
		return Spent{}
	}
	switch p {
	case Hour:
		return t.Hour
	case Day:
		return t.Day
	default:
		return t.Month
	}
}

// AsOf drops the periods that have not begun yet. A clock that was ahead has left them, and Plus would add nothing to them.
func (t Totals) AsOf(now time.Time) Totals {
	const skew = time.Minute // a write can land during a read
	if t.At.Sub(now) <= skew {
		return t
	}
	return Totals{now.UTC(), t.In(Hour, now), t.In(Day, now), t.In(Month, now)}
}

// Plus returns the totals of both, in any order.
func (t Totals) Plus(more Totals) Totals {
	at := t.At
	if more.At.After(at) {
		at = more.At
	}
	sum := func(p Period) Spent { return t.In(p, at).Plus(more.In(p, at)) }
	return Totals{at, sum(Hour), sum(Day), sum(Month)}
}
