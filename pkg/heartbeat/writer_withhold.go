package heartbeat

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// withhold stores why there is no beat, so that a verdict can tell a failing probe from a missing sidecar.
func (w *Writer) withhold(ctx context.Context, why error) error {
	spec, reason := w.current(), limits.Cut(secret.Mask(why.Error()), limits.MaxStep)
	var known records.Instance
	return w.store.Update(ctx, func(tx *records.Tx) error {
		tx.Withhold(&known, spec, reason)
		return nil
	}, records.One(&known, spec.ID))
}
