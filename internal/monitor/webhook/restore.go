package webhook

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
)

// CarryOver gives a backup that is about to be restored what the receivers know by now, so that each
// sees the end of every problem that it saw open. A store that is too damaged to say leaves the backup as it is.
func CarryOver(ctx context.Context, from, backup storeio.Store) error {
	var known []records.Receiver
	_, _ = from.ReadWithoutPolicy(ctx, records.Where(&known))
	last, _, err := views.Of(backup).SeqBefore(ctx, time.Now().Add(time.Hour))
	for i := 0; i < len(known) && err == nil; i++ {
		var r records.Receiver
		err = backup.Update(ctx, func(tx *records.Tx) error {
			r.Cursor, r.Told, r.Outbox, r.SeenAt = min(known[i].Cursor, last), known[i].Told, known[i].Outbox, known[i].SeenAt
			tx.SaveReceiver(&r)
			return nil
		}, records.One(&r, known[i].Key))
	}
	return err
}
