package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

// Limits lists an agent's own budgets. The policy's budgets for a turn and a task are its defaults.
func (p *Policy) Limits(agent string) []spend.Limit {
	own := p.Agents[agent].Budget
	own.Turn, own.Task = cmp.Or(own.Turn, p.Budget.Turn), cmp.Or(own.Task, p.Budget.Task)
	return own.Limits()
}

// FleetLimits lists the budgets that all agents share.
func (p *Policy) FleetLimits() []spend.Limit {
	return spend.Budget{Hour: p.Budget.Hour, Day: p.Budget.Day, Month: p.Budget.Month}.Limits()
}

func amount(key string, field *spend.Amount) Setting {
	return scalar(key, field, spend.ParseAmount, func(a spend.Amount) any {
		if a == (spend.Amount{}) {
			return nil
		}
		return a.String()
	})
}

func budget(key string, field *spend.Budget) Setting {
	group := Setting{Key: key}
	for _, period := range spend.Periods() {
		group.Nested = append(group.Nested, amount(string(period), field.For(period)))
	}
	return group
}

// prices has one nested key for each model that it names.
func prices(key string, field *spend.Prices) Setting {
	group := Setting{Key: key, Nested: []Setting{}}
	for _, model := range slices.Sorted(maps.Keys(*field)) {
		group.Nested = append(group.Nested, price(model, (*field)[model], field))
	}
	group.Add = func(model string) (Setting, error) {
		model = strings.ToLower(strings.TrimSpace(model))
		if _, repeated := (*field)[model]; repeated {
			return Setting{}, fmt.Errorf("%q has a price already; keep one", model)
		}
		blank := spend.Price{Input: noRate, Cached: noRate, CacheWrite: noRate, Output: noRate}
		return price(model, blank, field), modelName(model)
	}
	return group
}

// noRate marks a rate that is left out, since 0 is one.
const noRate = -1

// price binds the keys of one model. A cache rate that is left out errs on the dear side.
func price(model string, p spend.Price, into *spend.Prices) Setting {
	const dearerWrite = 1.25
	rates := []Setting{
		rate("input", &p.Input), rate("cached", &p.Cached), rate("cache_write", &p.CacheWrite), rate("output", &p.Output),
	}
	return Setting{Key: model, Nested: rates, Done: func() error {
		if p.Input == noRate || p.Output == noRate {
			return errors.New("it needs both `input` and `output`, in dollars for a million tokens; write 0 if it is free")
		}
		if p.Cached == noRate {
			p.Cached = p.Input
		}
		if p.CacheWrite == noRate {
			p.CacheWrite = dearerWrite * p.Input
		}
		if *into == nil {
			*into = spend.Prices{}
		}
		(*into)[model] = p
		return nil
	}}
}

func rate(key string, field *float64) Setting {
	// No vendor's price for a million tokens is outside these, and every price for one token is below the least.
	const least, most = 0.0005, 1e7
	parse := func(text string) (float64, error) {
		number, ok := decimal(strings.TrimSpace(strings.TrimPrefix(text, "$")))
		switch {
		case !ok || number < 0 || number > most:
			return 0, fmt.Errorf("%.64q is not a price; write the dollars for a million tokens, such as 3 or 0.3", text)
		case number > 0 && number < least:
			return 0, fmt.Errorf("%.64q looks like the price of one token; write that of a million, %.6g", text, number*1e6)
		}
		return number, nil
	}
	return scalar(key, field, parse, func(number float64) any { return json.Number(strconv.FormatFloat(number, 'f', -1, 64)) })
}
