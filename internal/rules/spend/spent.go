package spend

import (
	"math"
	"strconv"
	"strings"
)

// Money is in billionths of a dollar, so that sums are exact and the cheapest token still costs something.
type Money int64

// Dollar is the unit in which people speak.
const Dollar Money = 1e9

// Dollars converts an amount that is not negative. One that is too large to hold becomes the largest.
func Dollars(usd float64) Money {
	if usd >= math.MaxInt64/float64(Dollar) {
		return math.MaxInt64
	}
	return Money(math.Round(usd * float64(Dollar)))
}

// USD returns the amount in dollars.
func (m Money) USD() float64 { return float64(m) / float64(Dollar) }

// String writes dollars and cents, or four decimals for less than a cent.
func (m Money) String() string {
	if m > 0 && m < Dollar/100 {
		return "$" + strconv.FormatFloat(max(m.USD(), 0.0001), 'f', 4, 64)
	}
	return "$" + grouped(strconv.FormatFloat(m.USD(), 'f', 2, 64))
}

// grouped puts commas between a number's thousands.
func grouped(number string) string {
	whole, _, _ := strings.Cut(number, ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}

// Spent is what model calls have come to. The json tags are the stored format.
type Spent struct {
	Tokens int64 `json:"tokens,omitzero"`
	Cost   Money `json:"cost,omitzero"`
	// Unpriced is what the models with no price would cost at unpricedRate. It counts only against budgets.
	Unpriced Money `json:"unpriced,omitzero"`
}

// Plus returns the sum.
func (s Spent) Plus(more Spent) Spent {
	return Spent{Sum(s.Tokens, more.Tokens), Sum(s.Cost, more.Cost), Sum(s.Unpriced, more.Unpriced)}
}

// Charged is what counts against a budget in dollars.
func (s Spent) Charged() Money { return Sum(s.Cost, s.Unpriced) }

// Sum adds two counts. It stops at the largest, since an overflow would lift every budget.
func Sum[T ~int64](a, b T) T {
	if a > 0 && b > math.MaxInt64-a {
		return math.MaxInt64
	}
	return a + b
}
