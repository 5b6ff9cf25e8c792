package records

import "time"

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
	Completed int           `json:"completed,omitzero"`
	Failures  int           `json:"failures,omitzero"`
	Timeouts  int           `json:"timeouts,omitzero"`
	Longest   int64         `json:"longest"`
	Lengths   map[int64]int `json:"lengths"` // how many there are of each
}

func (s Sums) of(agent string) *Sum {
	if s[agent] == nil {
		s[agent] = &Sum{Lengths: map[int64]int{}}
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
	sum.Lengths[length]++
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
		for length, count := range other.Lengths {
			sum.Lengths[length] += count
		}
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
