package host

import (
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

func parseBudget(texts []string) ([]spend.Limit, error) {
	limits, err := spend.ParseLimits(texts)
	if err != nil {
		return nil, errs.Invalidf("budget: %w", err)
	}
	return limits, nil
}
