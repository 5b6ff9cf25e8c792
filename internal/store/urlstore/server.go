package urlstore

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// The limits of a request. Only those that may have many records get more than a read.
const (
	maxWrite = 16 << 20
	maxRead  = 2 << 20
	// One byte can be a value, which takes tens of bytes to decode. So a limit also bounds the values.
	bytesPerValue = 16
)

// Backend is the store that a monitor offers.
type Backend interface {
	driver.Store
	driver.Prober
}

// Serve adds the routes to mux. It is for the caller to admit requests; see Reads.
func Serve(mux *http.ServeMux, store Backend) {
	route(mux, beatCall, maxWrite, func(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
		return store.Beat(ctx, beat)
	})
	route(mux, takeCall, maxRead, func(ctx context.Context, take driver.Take) (taken driver.Taken, err error) {
		if err = checkTake(take); err == nil {
			taken, err = store.Take(ctx, take)
		}
		taken.Task.Props = keepZeroTimes(taken.Task.Props)
		return taken, err
	})
	route(mux, commitCall, maxWrite, func(ctx context.Context, commit driver.Commit) (time.Time, error) {
		if err := checkCommit(commit); err != nil {
			return time.Time{}, err
		}
		return store.Commit(ctx, commit)
	})
	route(mux, loadCall, maxRead, func(ctx context.Context, selects []driver.Select) (snapshot driver.Snapshot, err error) {
		if err = checkSelects(selects); err == nil {
			snapshot, err = store.Load(ctx, selects...)
		}
		for _, records := range snapshot.Records {
			for i := range records {
				records[i].Props = keepZeroTimes(records[i].Props)
			}
		}
		return snapshot, err
	})
	route(mux, outageCall, maxRead, func(ctx context.Context, agents []string) (outage, error) {
		found, err := store.LastOutage(ctx, agents)
		told := outage{Event: found.Event, Ended: found.Ended}
		if found.Refusal != nil {
			told.Refusal, told.Hint = found.Refusal.Error(), errs.Hint(found.Refusal)
		}
		return told, err
	})
}

func route[T, R any](mux *http.ServeMux, name string, limit int64, do func(context.Context, T) (R, error)) {
	answer := func(w http.ResponseWriter, r *http.Request) ([]byte, error) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return nil, apierror.New(http.StatusRequestEntityTooLarge, "too_large",
				"the call is over the limit of %d MiB\nMake it where the store is at hand.", limit>>20)
		} else if err != nil {
			return nil, errs.New(driver.ErrUnavailable, "the call did not arrive whole")
		}
		if most := limit / bytesPerValue; countValues(body) > most {
			return nil, errs.Invalidf("the call has more than %d values", most).WithHint("Make it where the store is at hand.")
		}
		var what T
		if requests.Unmarshal(body, &what) != nil {
			return nil, errs.Invalidf("the body is not a %s", name).WithHint("Run one release of lubdub on both sides.")
		}
		reply, err := do(r.Context(), what)
		if err != nil {
			return nil, err
		}
		return encoder.Marshal(reply)
	}
	mux.HandleFunc("POST "+Prefix+name, func(w http.ResponseWriter, r *http.Request) {
		body, err := answer(w, r)
		if err != nil {
			refusalOf(err).Write(w)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // fails only if the caller has gone
	})
}

func refusalOf(err error) *apierror.Error {
	known, isKnown := errors.AsType[*apierror.Error](err)
	switch {
	case isKnown:
		return known
	case errors.Is(err, driver.ErrConflict):
		return apierror.New(http.StatusConflict, codeConflict, "%s", err)
	case driver.StoreFailed(err): // a monitor's own wrong setting is an outage to its callers, who cannot mend it
		return apierror.New(http.StatusServiceUnavailable, "unavailable", "%s", errs.Text(err))
	case errors.Is(err, errs.ErrInvalid):
		return apierror.Invalid("%s", errs.Text(err))
	}
	return apierror.New(http.StatusUnprocessableEntity, codeRefused, "%s", errs.Text(err))
}
