package api

import (
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/base/limits"
)

// apiError names the shape of errors in the API's document.
type apiError apierror.Error

// reshape is a huma.Transformer that gives huma's own refusals the one shape, and leaves out the values that they echo.
func reshape(ctx huma.Context, _ string, body any) (any, error) {
	model, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	var refusal *apierror.Error
	switch model.Status {
	case http.StatusRequestEntityTooLarge:
		refusal = front.TooLarge()
	case http.StatusRequestTimeout:
		refusal = front.TooSlow()
	default:
		refusal = apierror.Invalid("%s\nSee %s.", faultsOf(model), documentPath)
	}
	ctx.SetHeader("Content-Type", jsonType)
	ctx.SetStatus(refusal.GetStatus())
	return refusal, nil
}

func faultsOf(model *huma.ErrorModel) string {
	const maxFaults, maxLength = 5, 200
	var faults []string
	for _, fault := range model.Errors[:min(len(model.Errors), maxFaults)] {
		text := limits.Cut(fault.Location, maxLength) + ": " + limits.Cut(fault.Message, maxLength)
		faults = append(faults, strings.TrimPrefix(text, ": "))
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
