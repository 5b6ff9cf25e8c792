package stream

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Refusal is a vendor's no. The zero value is none, and a RetryAfter of zero is unknown.
type Refusal struct {
	Reason     fleet.Reason
	RetryAfter time.Duration
}

func (r Refusal) report() activity.Report {
	return activity.Report{Event: activity.EventRefused, Reason: string(r.Reason), RetryAfterSeconds: seconds(r.RetryAfter)}
}

// longestWait is beyond any billing cycle. A CLI that names a longer time is not believed.
const longestWait = 32 * 24 * time.Hour

func believed(d time.Duration) time.Duration {
	if d < 0 || d > longestWait {
		return 0
	}
	return d
}

func seconds(d time.Duration) float64 { return believed(d).Seconds() }

func milliseconds(count float64) time.Duration {
	return believed(time.Duration(min(max(count, 0), 1e12) * float64(time.Millisecond)))
}

// retryTime reads when to come back from prose such as "Try again in 1.5s", "try again at Jan 2nd, 2027 4:24 PM"
// or "resets 3pm (Europe/Paris)". A time with no zone is in that of now. It returns zero if there is none.
func retryTime(text string, now time.Time) time.Duration {
	if found := regexp.MustCompile(`(?i)again in ((?:[\d.]+(?:ms|s|m|h))+)\b`).FindStringSubmatch(text); found != nil {
		d, _ := time.ParseDuration(found[1])
		return believed(d)
	}
	found := regexp.MustCompile(`(?i)(?:again at|resets(?: at)?) (?:([a-z]{3} \d+)(?:st|nd|rd|th)?,? (?:\d{4},? |at )?)?` +
		`(\d\d?)(?::(\d\d))?\pZ?([ap]m)(?: \(([\w/+-]+)\))?`).FindStringSubmatch(text)
	if found == nil {
		return 0
	}
	day, hour, minute, half, zone := found[1], found[2], cmp.Or(found[3], "00"), strings.ToUpper(found[4]), found[5]
	place, err := now.Location(), error(nil)
	if zone != "" {
		place, err = time.LoadLocation(zone)
	}
	if err != nil {
		return 0
	}
	now = now.In(place)
	written := strconv.Itoa(now.Year()) + " " + cmp.Or(day, now.Format("Jan 2")) + " " + hour + ":" + minute + half
	at, err := time.ParseInLocation("2006 Jan 2 3:04PM", written, place)
	const justMissed = 10 * time.Minute
	switch {
	case err != nil:
		return 0
	case now.Sub(at) < justMissed:
	case day == "":
		at = at.AddDate(0, 0, 1)
	default:
		at = at.AddDate(1, 0, 0)
	}
	return believed(at.Add(time.Minute).Sub(now)) // the seconds were left out
}
