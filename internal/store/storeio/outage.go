package storeio

import (
	"context"
	"fmt"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Doubt is a reason to blame the store, and not the agents, for their silence. The zero value is none.
type Doubt struct {
	Why      string
	Hint     string
	Refusing bool // the store takes no writes now
}

// Doubt asks whether the agents' beats can be stored, and could be for long enough that every breaker
// has tried again. It writes nothing, but may wait for a lock. Agents must be sorted.
func (s Store) Doubt(ctx context.Context, view records.View, agents []string) (Doubt, error) {
	outage, err := s.Driver().LastOutage(ctx, agents)
	if err != nil {
		return Doubt{}, err
	}
	if why := outage.Refusal; why != nil {
		return Doubt{Why: why.Error(), Hint: errs.Hint(why), Refusing: true}, nil //nolint:nilerr // the refusal is the answer
	}
	// An end that is later than this call can explain was stamped by another clock.
	age, grace := view.Now.Sub(outage.Ended), view.Policy.Grace()
	if age > grace || age < -driver.CallTimeout {
		return Doubt{}, nil
	}
	age = max(age, 0)
	return Doubt{
		Why:  fmt.Sprintf("%s %s %s ago, and a sidecar pauses between its tries", s, outage.Event, human.Rough(age)),
		Hint: "Ask again in " + human.Rough(grace-age) + " at the latest.",
	}, nil
}
