// Package views has the reads that people make: lists, histories and statistics.
//
// The commands, the HTTP API, the dashboard, the webhooks and the metrics all read through it, and build
// no query of their own. A view judges nothing, and its first page costs the same however long the history
// is. None writes anything. What also needs a check is in package page.
package views

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// Reader reads one store. It is safe for concurrent use.
type Reader struct{ store storeio.Store }

// Of returns a store's Reader.
func Of(store storeio.Store) Reader { return Reader{store} }

// Page is a stretch of a list, oldest first.
type Page[T any] struct {
	Items []T
	// Next is the cursor of the items before these, or empty if there are none.
	Next string
}

// batch bounds the records of one call.
const batch = 1000

func checkLimit(limit int) error {
	if limit < 0 {
		return errs.Invalidf("the limit is %d; it cannot be negative", limit)
	}
	return nil
}

// wanted returns how many records to ask for next: with one to spare, which shows that a list goes on.
func wanted(limit, have int) int {
	if limit == 0 {
		return batch
	}
	return min(limit+1-have, batch)
}

func badCursor(cursor string) error {
	return errs.New(errs.ErrInvalid, "%.64q is not a cursor of this list", cursor).
		WithHint("Pass the one that came with the page before, or none to start again.")
}

func atLeast(field string, value any) driver.Cond {
	return driver.Cond{Field: field, Op: driver.AtLeast, Value: value}
}

func atMost(field string, value any) driver.Cond {
	return driver.Cond{Field: field, Op: driver.AtMost, Value: value}
}

// startOf returns the start of a period that ends now, by the store's clock.
func (r Reader) startOf(ctx context.Context, period time.Duration) (time.Time, error) {
	if period <= 0 || period > human.MaxDuration {
		return time.Time{}, errs.Invalidf("the period %s is out of range; write it like 12h or 30d", period)
	}
	view, err := r.store.Read(ctx)
	return view.Now.Add(-period), err
}
