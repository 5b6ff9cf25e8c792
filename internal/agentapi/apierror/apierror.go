// Package apierror has the one shape of every HTTP error, and its two-way mapping to the library's errors.
package apierror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ErrNotServed means that a socket is not for that agent or instance.
var ErrNotServed = errors.New("not served here")

// Error is the body of a refusal.
type Error struct {
	Status    string `json:"status" enum:"error"`
	Message   string `json:"message" doc:"The cause, and on a second line the next step. The words may change."`
	Code      string `json:"code" doc:"A stable word for programs, such as claim_lost."`
	Cancelled bool   `json:"cancelled,omitempty" doc:"With claim_lost: an operator cancelled the task."`

	httpStatus int
}

// New returns a refusal. A second line of its message is the next step.
func New(status int, code, format string, args ...any) *Error {
	return &Error{Status: "error", Message: fmt.Sprintf(format, args...), Code: code, httpStatus: status}
}

// Invalid returns a 400.
func Invalid(format string, args ...any) *Error {
	return New(http.StatusBadRequest, "invalid", format, args...)
}

func (e *Error) Error() string { return e.Message }

// GetStatus returns the HTTP status.
func (e *Error) GetStatus() int { return e.httpStatus }

// Write sends the refusal.
func (e *Error) Write(w http.ResponseWriter) {
	if e.httpStatus == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="lubdub"`)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.httpStatus)
	_ = json.NewEncoder(w).Encode(e) // fails only if the caller has gone
}

type kind struct {
	err    error
	status int
	code   string
}

func kinds() []kind {
	return []kind{
		{fleet.ErrMisconfigured, http.StatusServiceUnavailable, "misconfigured"},
		{fleet.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
		{context.Canceled, http.StatusServiceUnavailable, "unavailable"},
		{context.DeadlineExceeded, http.StatusServiceUnavailable, "unavailable"},
		{ErrNotServed, http.StatusForbidden, "not_served"},
		{fleet.ErrInvalid, http.StatusBadRequest, "invalid"},
		{fleet.ErrNotFound, http.StatusNotFound, "not_found"},
		{fleet.ErrClaimLost, http.StatusConflict, "claim_lost"},
		{fleet.ErrWrongState, http.StatusConflict, "wrong_state"},
		{fleet.ErrNoModel, http.StatusConflict, "no_model"},
	}
}

// Explain turns an error into a refusal. One of no known kind goes to the log, and not to the caller.
func Explain(err error, log *slog.Logger) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	for _, kind := range kinds() {
		if errors.Is(err, kind.err) {
			refusal := New(kind.status, kind.code, "%s", errs.Text(err))
			refusal.Cancelled = errors.Is(err, fleet.ErrCancelled)
			return refusal
		}
	}
	log.Error("an HTTP request failed", timing.ErrorAttrs(err)...)
	return New(http.StatusInternalServerError, "internal", "the request failed unexpectedly\nSee the server's log.")
}

// Received turns a refusal that came with a status back into one of the library's errors.
func (e *Error) Received(status int) error {
	found := fleet.ErrInvalid
	if status >= http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		found = fleet.ErrUnavailable
	}
	for _, kind := range kinds() {
		if kind.code == e.Code {
			found = kind.err
			break
		}
	}
	cause, next, _ := strings.Cut(e.Message, "\n")
	if e.Cancelled {
		return errs.New(found, "%w", errs.New(fleet.ErrCancelled, "%s", cause)).WithHint("%s", next)
	}
	return errs.New(found, "%s", cause).WithHint("%s", next)
}
