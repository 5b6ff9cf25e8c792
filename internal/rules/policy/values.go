package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
)

// maxCount is beyond any real use, and fits an int everywhere.
const maxCount = 1_000_000_000

// scalar is a setting with one value, which parse gets as trimmed text.
func scalar[T any](key string, field *T, parse func(string) (T, error), format func(T) any) Setting {
	return Setting{
		Key: key,
		Get: func() any { return format(*field) },
		Set: func(value any) error {
			text, err := scalarText(value)
			if err == nil {
				*field, err = parse(text)
			}
			return err
		},
	}
}

func scalarText(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return strings.TrimSpace(value), nil
	case json.Number:
		return value.String(), nil
	case bool:
		return strconv.FormatBool(value), nil
	case []any:
		return "", errors.New("found a list; write a plain value")
	}
	return "", errors.New("found a section of keys; write a plain value")
}

func interval(key string, field *time.Duration) Setting {
	return scalar(key, field, parseInterval, formatInterval)
}

// seconds is an interval that is written as a number, as its key promises.
func seconds(key string, field *time.Duration) Setting {
	return scalar(key, field, parseInterval, formatSeconds)
}

func parseInterval(text string) (time.Duration, error) {
	plain := text
	if number, ok := decimal(text); ok {
		plain = strconv.FormatFloat(number, 'f', -1, 64)
	}
	unsigned, negative := strings.CutPrefix(plain, "-")
	d, err := human.ParseDuration(unsigned)
	if err == nil && (negative || d == 0) {
		return 0, fmt.Errorf("%.64q is not above zero; write a longer time, or leave the key out", text)
	}
	return d, err
}

func formatInterval(d time.Duration) any {
	if d == 0 {
		return nil
	}
	return human.Duration(d)
}

func formatSeconds(d time.Duration) any {
	if d == 0 || human.FromSeconds(d.Seconds()) != d {
		return formatInterval(d) // a float cannot hold months to the nanosecond
	}
	return json.Number(strconv.FormatFloat(d.Seconds(), 'f', -1, 64))
}

// decimal reads numbers as programs write them (3.0, 1e3), but not Go's hex or NaN.
func decimal(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && strings.Trim(text, "0123456789.eE+-") == ""
}

func parseCount(text string, least int) (int, error) {
	number, ok := decimal(text)
	if !ok || number != math.Trunc(number) || number < float64(least) || number > maxCount {
		return 0, fmt.Errorf("%.64q is not a count; write a whole number from %d to %d", text, least, maxCount)
	}
	return int(number), nil
}

func formatCount(n int) any { return json.Number(strconv.Itoa(n)) }

func count(key string, field *int) Setting {
	return scalar(key, field, func(text string) (int, error) { return parseCount(text, 1) }, formatCount)
}

// countOrNever is a count that can be turned off, and that is 0 if not set.
func countOrNever(key string, field *int) Setting {
	const never = "never"
	parse := func(text string) (int, error) {
		if strings.EqualFold(text, never) {
			return Never, nil
		}
		n, err := parseCount(text, 1)
		if err != nil {
			err = fmt.Errorf("%w, or %s", err, never)
		}
		return n, err
	}
	return scalar(key, field, parse, func(n int) any {
		switch n {
		case 0:
			return nil
		case Never:
			return never
		}
		return formatCount(n)
	})
}

// optionalCount is a count for which 0 is a value.
func optionalCount(key string, field **int) Setting {
	parse := func(text string) (*int, error) {
		n, err := parseCount(text, 0)
		return &n, err
	}
	return scalar(key, field, parse, func(n *int) any {
		if n == nil {
			return nil
		}
		return formatCount(*n)
	})
}

func parseFlag(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.64q is not a choice; write true or false", text)
}

func flag(key string, field *bool) Setting {
	return scalar(key, field, parseFlag, func(on bool) any { return on })
}

// onUnless is a flag that is true if not set, so its field holds the opposite.
func onUnless(key string, off *bool) Setting {
	parse := func(text string) (bool, error) {
		on, err := parseFlag(text)
		return !on, err
	}
	return scalar(key, off, parse, func(off bool) any {
		if off {
			return false
		}
		return nil
	})
}

func omitFalse(s Setting) Setting {
	get := s.Get
	s.Get = func() any {
		if get() == false {
			return nil
		}
		return true
	}
	return s
}

// choice is a flag whose two states have names.
func choice(key string, field *bool, off, on string) Setting {
	parse := func(text string) (bool, error) {
		if !strings.EqualFold(text, off) && !strings.EqualFold(text, on) {
			return false, fmt.Errorf("%.64q is not a choice; write %s or %s", text, off, on)
		}
		return strings.EqualFold(text, on), nil
	}
	return scalar(key, field, parse, func(chosen bool) any {
		if chosen {
			return on
		}
		return off
	})
}

func note(key string, field *string) Setting {
	parse := func(text string) (string, error) { return text, nil }
	return scalar(key, field, parse, func(text string) any {
		if text == "" {
			return nil
		}
		return text
	})
}
