package spend

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
)

// WarnAt is the share of a budget from which its owner is warned.
const WarnAt = 0.8

// Limit is one budget: an amount for a period.
type Limit struct {
	Amount
	Per Period
}

// ParseLimit reads a limit as people type it: $20/day, or 500k tokens per turn.
func ParseLimit(text string) (Limit, error) {
	const example = "write it like '$20/day' or '500k tokens/turn', in single quotes, since a shell takes $2 for a variable"
	spelled := strings.NewReplacer(" per ", "/", " an ", "/", " a ", "/").Replace(strings.ToLower(text))
	amount, period, _ := strings.Cut(spelled, "/")
	limit := Limit{Per: Period(strings.TrimSpace(period))}
	switch {
	case limit.Per == "":
		return Limit{}, fmt.Errorf("the budget %.64q names no period; %s", text, example)
	case !slices.Contains(Periods(), limit.Per):
		return Limit{}, fmt.Errorf("%.64q is not a period of a budget; use one of %s", limit.Per, human.Join(Periods()))
	case strings.Trim(amount, "0123456789., ") == "":
		return Limit{}, fmt.Errorf("the budget %.64q names neither dollars nor tokens; %s", text, example)
	}
	var err error
	limit.Amount, err = ParseAmount(amount)
	return limit, err
}

// ParseLimits reads several, and leaves out those that are "never".
func ParseLimits(texts []string) (limits []Limit, _ error) {
	const most = 32
	if len(texts) > most {
		return nil, errs.Invalidf("there are %d budgets; the limit is %d", len(texts), most)
	}
	for _, text := range texts {
		limit, err := ParseLimit(text)
		if err != nil {
			return nil, errs.Invalidf("%w", err)
		}
		if limit.Amount != unlimited {
			limits = append(limits, limit)
		}
	}
	return limits, nil
}

func (l Limit) String() string { return l.Amount.String() + "/" + string(l.Per) }

// MarshalText writes the stored form.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads the stored form.
func (l *Limit) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLimit(string(text))
	return err
}

// Budget is the fleet file's form of limits: at most one for each period.
type Budget struct{ Turn, Task, Hour, Day, Month Amount }

// For returns where the budget keeps a period's amount.
func (b *Budget) For(p Period) *Amount {
	return []*Amount{&b.Turn, &b.Task, &b.Hour, &b.Day, &b.Month}[slices.Index(Periods(), p)]
}

// Limits lists those that it sets.
func (b Budget) Limits() (limits []Limit) {
	if b == (Budget{}) {
		return nil
	}
	for _, p := range Periods() {
		if amount := *b.For(p); amount != (Amount{}) && amount != unlimited {
			limits = append(limits, Limit{amount, p})
		}
	}
	return limits
}

// Gauge is a limit, and what has been spent against it.
type Gauge struct {
	Limit
	Spent Spent
	// Fleet means that the limit and the spending are the whole fleet's, and not one agent's.
	Fleet bool
	// Until is the end of its hour, day or month.
	Until time.Time
}

// Gauges measures the limits that go by the calendar.
func Gauges(limits []Limit, totals Totals, fleet bool, now time.Time) (gauges []Gauge) {
	for _, limit := range limits {
		if limit.Per.OnCalendar() {
			_, end := limit.Per.Bounds(now)
			gauges = append(gauges, Gauge{limit, totals.In(limit.Per, now), fleet, end})
		}
	}
	return gauges
}

// Over returns the first limit on a turn, or on a task, that its spending has reached.
func Over(limits []Limit, per Period, spent Spent) (Gauge, bool) {
	for _, limit := range limits {
		if gauge := (Gauge{Limit: limit, Spent: spent}); limit.Per == per && gauge.Full() {
			return gauge, true
		}
	}
	return Gauge{}, false
}

// Filled returns how much of the limit is spent: 1 is all of it.
func (g Gauge) Filled() float64 { return g.Fill(g.Spent) }

// Full reports whether nothing is left.
func (g Gauge) Full() bool { return g.Filled() >= 1 }

// Worst returns the full gauge that lasts longest, or else the fullest.
func Worst(gauges []Gauge) (worst Gauge, found bool) {
	for _, g := range gauges {
		switch {
		case !found, g.Full() && (!worst.Full() || g.Until.After(worst.Until)), !worst.Full() && g.Filled() > worst.Filled():
			worst, found = g, true
		}
	}
	return worst, found
}

// String says how the budget stands, such as "its budget of $5 a turn is spent". It does not change as more is spent.
func (g Gauge) String() string {
	whose, article := "its", "a"
	if g.Fleet {
		whose = "the fleet's"
	}
	if g.Per == Hour {
		article = "an"
	}
	text := fmt.Sprintf("%s budget of %s %s %s is", whose, g.Amount, article, g.Per)
	switch {
	case !g.Full():
		return fmt.Sprintf("%s %d%% spent", text, int(100*g.Filled()))
	case g.Per.OnCalendar():
		return text + " spent until " + g.Until.Format("Jan 2 15:04 MST")
	}
	return text + " spent"
}
