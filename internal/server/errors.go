package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// apiError is the one shape of every error.
type apiError struct {
	Status  string `json:"status" enum:"error"`
	Message string `json:"message" doc:"The cause, and on a second line the next step. The words may change."`
	Code    string `json:"code" doc:"A stable word for programs, such as claim_lost."`

	httpStatus int
}

func (e *apiError) Error() string  { return e.Message }
func (e *apiError) GetStatus() int { return e.httpStatus }

func refuse(status int, code, format string, args ...any) *apiError {
	return &apiError{Status: "error", Message: fmt.Sprintf(format, args...), Code: code, httpStatus: status}
}

func invalid(format string, args ...any) *apiError {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

func noRoute() *apiError {
	return refuse(http.StatusNotFound, "not_found", "there is no such route\nSee %s.", documentPath)
}

func (e *apiError) write(w http.ResponseWriter) {
	if e.httpStatus == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="lubdub"`)
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(e.httpStatus)
	_ = json.NewEncoder(w).Encode(e) // fails only if the caller has gone
}

// explain turns one of the library's errors into a reply.
func (s *Server) explain(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	for _, kind := range []struct {
		err    error
		status int
		code   string
	}{
		{fleet.ErrMisconfigured, http.StatusServiceUnavailable, "misconfigured"},
		{fleet.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
		{context.Canceled, http.StatusServiceUnavailable, "unavailable"},
		{context.DeadlineExceeded, http.StatusServiceUnavailable, "unavailable"},
		{fleet.ErrInvalid, http.StatusBadRequest, "invalid"},
		{fleet.ErrNotFound, http.StatusNotFound, "not_found"},
		{fleet.ErrClaimLost, http.StatusConflict, "claim_lost"},
		{fleet.ErrWrongState, http.StatusConflict, "wrong_state"},
		{fleet.ErrNoModel, http.StatusConflict, "no_model"},
	} {
		if errors.Is(err, kind.err) {
			return refuse(kind.status, kind.code, "%s", errs.Text(err))
		}
	}
	s.log.Error("an HTTP request failed", loop.ErrorAttrs(err)...)
	return refuse(http.StatusInternalServerError, "internal", "the request failed unexpectedly\nSee the monitor's log.")
}

// unrouted replaces the mux's plain-text 404 and 405.
type unrouted struct{ http.ResponseWriter }

func (u unrouted) Write(text []byte) (int, error) { return len(text), nil }

func (u unrouted) WriteHeader(status int) {
	refusal := noRoute()
	if status == http.StatusMethodNotAllowed {
		refusal = refuse(status, "method_not_allowed", "this route does not take that method\nUse %s.", u.Header().Get("Allow"))
	}
	refusal.write(u.ResponseWriter)
}

// reshape is a huma.Transformer that gives huma's own refusals the one shape, and leaves out the values that they echo.
func reshape(ctx huma.Context, _ string, body any) (any, error) {
	model, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	var refusal *apiError
	switch model.Status {
	case http.StatusRequestEntityTooLarge:
		refusal = refuse(model.Status, "too_large", "the body is over the limit of %d MiB\nStore it elsewhere and pass a reference.", maxBody>>20)
	case http.StatusRequestTimeout:
		refusal = refuse(model.Status, "timeout", "the body did not arrive within %s\nSend it again.", readTimeout)
	default:
		refusal = invalid("%s\nSee %s.", faultsOf(model), documentPath)
	}
	ctx.SetHeader("Content-Type", jsonType)
	ctx.SetStatus(refusal.httpStatus)
	return refusal, nil
}

func faultsOf(model *huma.ErrorModel) string {
	const maxFaults, maxLength = 5, 200
	var faults []string
	for _, fault := range model.Errors[:min(len(model.Errors), maxFaults)] {
		faults = append(faults, strings.TrimPrefix(limits.Cut(fault.Location, maxLength)+": "+limits.Cut(fault.Message, maxLength), ": "))
	}
	if len(faults) == 0 {
		return model.Detail
	}
	return strings.Join(faults, "; ")
}

type humaContext = huma.Context

// exchange adapts a request to huma. Any body is JSON, whatever `curl -d`
// calls it, and the first status stands, so that reshape's beats huma's 422.
type exchange struct {
	humaContext
	answered bool
}

func (e *exchange) Header(name string) string {
	if name == "Content-Type" {
		return jsonType
	}
	return e.humaContext.Header(name)
}

func (e *exchange) SetStatus(status int) {
	if !e.answered {
		e.answered = true
		e.humaContext.SetStatus(status)
	}
}
