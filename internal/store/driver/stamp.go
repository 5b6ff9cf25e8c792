package driver

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// As seconds this is the year 5138, and as milliseconds 1973.
	firstMillisecond = 1e11
	lastMillisecond  = 253402300799999 // the end of the year 9999

	maxLength = 100
)

var (
	epochText = regexp.MustCompile(`^\d+(\.\d*)?([eE]\+?\d+)?$`)
	isoText   = regexp.MustCompile(`^(\d{4})-?(\d\d)-?(\d\d)` +
		`(?:[Tt ](\d\d)(?::?(\d\d)(?::?(\d\d)([.,]\d+)?)?)?` +
		` ?([Zz]|UTC|GMT|[+-]\d\d(?::?\d\d){0,2})?` +
		`(?:\[([\w/+:-]+)\])?)?$`)
)

// ParseStamp returns value as a time in UTC. It takes a time.Time, ISO 8601 text, or
// epoch seconds or milliseconds as a number or as text. Nil is the zero time.
func ParseStamp(value any) (time.Time, error) {
	var at time.Time
	var ok bool
	switch value := value.(type) {
	case nil:
		return time.Time{}, nil
	case time.Time:
		return value.UTC(), nil
	case string:
		if at, err := time.Parse(time.RFC3339, value); err == nil {
			return at.UTC(), nil
		}
		at, ok = fromText(strings.TrimSpace(value))
	case int:
		at, ok = fromEpoch(float64(value))
	case int64:
		at, ok = fromEpoch(float64(value))
	case float64:
		at, ok = fromEpoch(value)
	}
	if !ok {
		return time.Time{}, fmt.Errorf("%.64q (%T) is not a timestamp: store ISO 8601, or epoch seconds or milliseconds",
			fmt.Sprint(value), value)
	}
	return at.UTC(), nil
}

func fromEpoch(number float64) (time.Time, bool) {
	if math.IsNaN(number) || number < 0 || number > lastMillisecond {
		return time.Time{}, false
	}
	microsPerUnit := int64(1e6)
	if number >= firstMillisecond {
		microsPerUnit = 1e3
	}
	// Below a microsecond, a float of this size holds only noise.
	whole, fraction := math.Modf(number)
	return time.UnixMicro(int64(whole)*microsPerUnit + int64(math.Round(fraction*float64(microsPerUnit)))), true
}

func fromText(text string) (time.Time, bool) {
	if len(text) > maxLength {
		return time.Time{}, false
	}
	if epochText.MatchString(text) {
		number, _ := strconv.ParseFloat(text, 64) // an overflow is out of range below
		return fromEpoch(number)
	}
	part := isoText.FindStringSubmatch(text)
	if part == nil {
		return time.Time{}, false
	}
	zone, ok := location(part[8], part[9])
	if !ok {
		return time.Time{}, false
	}
	wallClock := part[1] + part[2] + part[3] + cmp.Or(part[4], "00") + cmp.Or(part[5], "00") + cmp.Or(part[6], "00") + part[7]
	at, err := time.ParseInLocation("20060102150405", wallClock, zone)
	return at, err == nil
}

// location prefers the offset to the zone's name: it is exact, and needs no zone database.
func location(offset, name string) (*time.Location, bool) {
	switch {
	case offset == "" && name != "":
		zone, err := time.LoadLocation(name)
		return zone, err == nil && zone != time.Local
	case offset == "" || offset[0] != '+' && offset[0] != '-':
		return time.UTC, true
	}
	digits := strings.ReplaceAll(offset[1:], ":", "") + "0000"
	clock, err := time.Parse("150405", digits[:6])
	east := clock.Hour()*3600 + clock.Minute()*60 + clock.Second()
	if offset[0] == '-' {
		east = -east
	}
	return time.FixedZone("", east), err == nil
}
