package human

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxDuration is the longest duration accepted. Sums of a few cannot overflow.
const MaxDuration = 10 * 365 * day

const (
	day       = 24 * time.Hour
	maxLength = 64
)

var (
	bareNumber = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)
	firstTerm  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*([a-zµ]+)\s*`)
)

func unit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	}
	return 0
}

// ParseDuration reads "90s", "1h30m", "2 min" or "30d". A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	unreadable := fmt.Errorf("%.64q is not a duration: write 90, 90s, 5m, 1h30m or 30d", text)
	if rest == "" || len(rest) > maxLength {
		return 0, unreadable
	}
	if bareNumber.MatchString(rest) {
		rest += "s"
	}
	var total time.Duration
	for rest != "" {
		term := firstTerm.FindStringSubmatch(rest)
		if term == nil || unit(term[2]) == 0 {
			return 0, unreadable
		}
		count, err := strconv.ParseFloat(term[1], 64)
		if err != nil {
			return 0, unreadable
		}
		nanos := math.Round(count * float64(unit(term[2])))
		if nanos > float64(MaxDuration) || time.Duration(nanos) > MaxDuration-total {
			return 0, fmt.Errorf("%q is longer than the limit of 10 years", text)
		}
		total += time.Duration(nanos)
		rest = rest[len(term[0]):]
	}
	return total, nil
}

// Duration writes d exactly, without the zero units of "5m0s".
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Rough writes an age for people: tenths of a second when short, else seconds.
func Rough(d time.Duration) string {
	if d < 10*time.Second {
		return Duration(d.Round(100 * time.Millisecond))
	}
	return Duration(d.Round(time.Second))
}

// FromSeconds converts a count of seconds, as JSON and the graph hold them.
func FromSeconds(seconds float64) time.Duration {
	if math.IsNaN(seconds) {
		return 0
	}
	return time.Duration(math.Round(max(0, min(seconds, MaxDuration.Seconds())) * float64(time.Second)))
}
