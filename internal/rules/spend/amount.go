package spend

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Amount is how much a budget allows: money, or else tokens. The zero value is not set.
type Amount struct {
	Money  Money
	Tokens int64
}

// unlimited is the amount that people write as "never".
var unlimited = Amount{Money: math.MaxInt64}

const (
	never      = "never"
	maxDollars = 1e9
	maxTokens  = 1e15
)

var (
	amountForm = regexp.MustCompile(`^(us\$|\$|usd)? ?([\d.][\d.,_ ]*(?:e\+?\d+)?) ?(thousand|million|billion|k|m|b)? ?(\D*)$`)
	numberForm = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(,\d{3})+|\d{1,3}( \d{3})+|\d+(_\d{3})+)(\.\d+)?(e\+?\d+)?$`)
	// Half of the world reads 1.500 as fifteen hundred.
	dottedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

	multipliers = map[string]float64{"": 1, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "billion": 1e9}
)

// ParseAmount reads an amount as people type it: $20, 20 USD, 2M tokens, 1,500,000 tokens, or never.
func ParseAmount(text string) (Amount, error) {
	amount, err := parseAmount(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	if err != nil {
		return Amount{}, fmt.Errorf("%.64q %w", text, err)
	}
	return amount, nil
}

func parseAmount(text string) (Amount, error) {
	parts := amountForm.FindStringSubmatch(text)
	switch {
	case text == never:
		return unlimited, nil
	case strings.ContainsAny(text, "€£¥₹") || strings.Contains(text, "eur") || strings.Contains(text, "gbp"):
		return Amount{}, errors.New("is in another currency; prices are in US dollars, so write it like $20")
	case strings.HasPrefix(strings.TrimPrefix(text, "$"), "-"):
		return Amount{}, errors.New("is below zero; write it like $20 or 2M tokens")
	case parts == nil:
		return Amount{}, errors.New("is not an amount; write it like $20 or 2M tokens")
	}
	sign, digits, multiplier, unit := parts[1], strings.TrimSpace(parts[2]), parts[3], parts[4]
	number, err := strconv.ParseFloat(strings.NewReplacer(",", "", "_", "", " ", "").Replace(digits), 64)
	if err != nil || !numberForm.MatchString(digits) || multiplier == "" && dottedThousands.MatchString(digits) {
		return Amount{}, errors.New("could be read in two ways; write thousands as 1,500 or 1500, and decimals as 1.5")
	}
	number *= multipliers[multiplier]
	switch unit {
	case "$", "usd", "us$", "dollar", "dollars", "us dollars":
		return inDollars(number)
	case "token", "tokens", "tok":
		if sign != "" {
			return Amount{}, errors.New("names both dollars and tokens; keep one")
		}
		return inTokens(number)
	case "":
		if sign == "" {
			return Amount{}, fmt.Errorf("could be dollars or tokens; write $%[1]s or %[1]s tokens", digits+multiplier)
		}
		return inDollars(number)
	}
	return Amount{}, fmt.Errorf("has the unit %.32q; write it like $20 or 2M tokens", unit)
}

var errNothing = errors.New("allows nothing; write more, or stop the agent with `lubdub agent stop`")

func inDollars(number float64) (Amount, error) {
	switch {
	case number > maxDollars:
		return Amount{}, errors.New("is over a billion dollars; write less, or never")
	case Dollars(number) == 0:
		return Amount{}, errNothing
	}
	return Amount{Money: Dollars(number)}, nil
}

func inTokens(number float64) (Amount, error) {
	switch whole := math.Round(number); {
	case number > maxTokens:
		return Amount{}, fmt.Errorf("is over %.0e tokens; write less, or never", maxTokens)
	case math.Abs(number-whole) > 1e-3:
		return Amount{}, errors.New("is not a whole number of tokens; write it like 1500 tokens or 1.5M tokens")
	case whole == 0:
		return Amount{}, errNothing
	default:
		return Amount{Tokens: int64(whole)}, nil
	}
}

// String writes what ParseAmount reads back.
func (a Amount) String() string {
	switch {
	case a == unlimited:
		return never
	case a.Tokens > 0:
		return Tokens(a.Tokens)
	case a.Money%Dollar == 0:
		return "$" + grouped(strconv.FormatInt(int64(a.Money/Dollar), 10))
	case a.Money%(Dollar/100) == 0:
		return a.Money.String()
	}
	text := strconv.FormatFloat(a.Money.USD(), 'f', -1, 64)
	if dottedThousands.MatchString(text) {
		text += "0"
	}
	return "$" + text
}

// Tokens writes a number of tokens for people.
func Tokens(n int64) string { return grouped(strconv.FormatInt(n, 10)) + " tokens" }

// Fill returns how much of the amount is spent: 1 is all of it.
func (a Amount) Fill(s Spent) float64 {
	if a.Tokens > 0 {
		return float64(s.Tokens) / float64(a.Tokens)
	}
	return float64(s.Charged()) / float64(a.Money)
}

// Used writes what is spent in the amount's unit.
func (a Amount) Used(s Spent) string {
	switch {
	case a.Tokens > 0:
		return Tokens(s.Tokens)
	case s.Unpriced > 0:
		return fmt.Sprintf("%s (of which %s is assumed, for models that `prices` lacks)", s.Charged(), s.Unpriced)
	}
	return s.Cost.String()
}
