package refusal

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longestWait is beyond any billing cycle.
const longestWait = 32 * 24 * time.Hour

// Believed returns a vendor's retry time, or zero if it has passed or is too long to be true.
func Believed(d time.Duration) time.Duration {
	if d < 0 || d > longestWait {
		return 0
	}
	return d
}

var (
	waitAsDuration = regexp.MustCompile(`(?i)(?:again|retry) in ((?:[\d.]+(?:ms|s|m|h))+)\b`)
	waitInWords    = regexp.MustCompile(`(?i)(?:again in|retry[- ]after:?) (?:about )?(\d{1,6}) (s)?(m)?(h)?(?:econd|inute|our)`)
	resetInSeconds = regexp.MustCompile(`\bresets_at["']: ?(\d{10})\b`)
	resetByClock   = regexp.MustCompile(`(?i)(?:again at|resets(?: at)?) ` +
		`(?:([a-z]{3} \d+)(?:st|nd|rd|th)?,? (?:\d{4},? |at )?)?(\d\d?)(?::(\d\d))?\pZ?([ap]m)(?: \(([\w/+-]+)\))?`)
)

// retryTime reads when to come back, or returns zero. The day on which a spending cap ends is left unread
// on purpose: its owner may raise it long before.
func retryTime(text string, now time.Time) time.Duration {
	for _, pattern := range []*regexp.Regexp{waitAsDuration, waitInWords} {
		if found := pattern.FindStringSubmatch(text); found != nil {
			d, _ := time.ParseDuration(strings.ToLower(strings.Join(found[1:], "")))
			return Believed(d)
		}
	}
	if found := resetInSeconds.FindStringSubmatch(text); found != nil {
		at, _ := strconv.ParseInt(found[1], 10, 64)
		return Believed(time.Unix(at, 0).Sub(now))
	}
	return untilClockTime(text, now)
}

// untilClockTime reads prose such as "try again at Jan 2nd, 2027 4:24 PM" or "resets 3pm (Europe/Paris)".
func untilClockTime(text string, now time.Time) time.Duration {
	found := resetByClock.FindStringSubmatch(text)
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
	return Believed(at.Add(time.Minute).Sub(now)) // the seconds were left out
}
