package records

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Sample is what statistics need of an attempt. Its times are in milliseconds.
type Sample struct {
	Agent       string
	End, Length int64
	result      result
}

// result is how statistics count an outcome. The values are stored.
type result int64

const (
	failed result = iota
	completed
	timedOut
)

// Sample returns the attempt for statistics.
func (a Attempt) Sample() Sample {
	s := Sample{Agent: a.Agent, End: a.End.UnixMilli(), Length: max(a.End.Sub(a.Start), 0).Round(time.Millisecond).Milliseconds()}
	switch a.Outcome {
	case Succeeded:
		s.result = completed
	case TimedOut:
		s.result = timedOut
	default:
		s.result = failed
	}
	return s
}

// Sums has a Sum for each agent.
type Sums map[string]*Sum

// Sum sums up samples. The json tags are the stored format.
type Sum struct {
	Completed int     `json:"completed,omitzero"`
	Failures  int     `json:"failures,omitzero"`
	Timeouts  int     `json:"timeouts,omitzero"`
	Longest   int64   `json:"longest"`
	Lengths   Lengths `json:"lengths"`
}

// Lengths pairs each length with how many there are. It is stored as a text of such pairs,
// like "1200:3 1300:1", since reading them as JSON would be most of the cost of statistics.
type Lengths [][2]int64

// MarshalText writes the stored form.
func (l Lengths) MarshalText() (text []byte, err error) {
	for _, pair := range l {
		text = fmt.Appendf(text, "%d:%d ", pair[0], pair[1])
	}
	return bytes.TrimSpace(text), nil
}

// UnmarshalText reads the stored form.
func (l *Lengths) UnmarshalText(text []byte) error {
	*l = make(Lengths, 0, bytes.Count(text, []byte(":")))
	for pair := range strings.FieldsSeq(string(text)) {
		before, after, _ := strings.Cut(pair, ":")
		length, lengthErr := strconv.ParseInt(before, 10, 64)
		count, countErr := strconv.ParseInt(after, 10, 64)
		if err := cmp.Or(lengthErr, countErr); err != nil {
			return err
		}
		*l = append(*l, [2]int64{length, count})
	}
	return nil
}

// Sort leaves each length once, shortest first.
func (s *Sum) Sort() {
	slices.SortFunc(s.Lengths, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	distinct := s.Lengths[:0]
	for _, pair := range s.Lengths {
		if last := len(distinct) - 1; last >= 0 && distinct[last][0] == pair[0] {
			distinct[last][1] += pair[1]
		} else {
			distinct = append(distinct, pair)
		}
	}
	s.Lengths = distinct
}

func (s Sums) of(agent string) *Sum {
	if s[agent] == nil {
		s[agent] = &Sum{}
	}
	return s[agent]
}

func (s Sums) add(sample Sample, length int64) {
	sum := s.of(sample.Agent)
	switch sample.result {
	case completed:
		sum.Completed++
	case timedOut:
		sum.Timeouts++
	case failed:
		sum.Failures++
	}
	sum.Longest = max(sum.Longest, sample.Length)
	sum.Lengths = append(sum.Lengths, [2]int64{length, 1})
}

// AddSince adds the samples that ended from a time on.
func (s Sums) AddSince(samples []Sample, start time.Time) {
	for _, sample := range samples {
		if sample.End >= start.UnixMilli() {
			s.add(sample, sample.Length)
		}
	}
}

// Merge adds other sums.
func (s Sums) Merge(others Sums) {
	for agent, other := range others {
		sum := s.of(agent)
		sum.Completed += other.Completed
		sum.Failures += other.Failures
		sum.Timeouts += other.Timeouts
		sum.Longest = max(sum.Longest, other.Longest)
		sum.Lengths = append(sum.Lengths, other.Lengths...)
	}
}

// roughly keeps two digits of a length, so that a sum has few of them.
func roughly(length int64) int64 {
	unit := int64(1)
	for length/unit >= 100 {
		unit *= 10
	}
	return (length + unit/2) / unit * unit
}
