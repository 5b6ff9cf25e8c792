package api

import (
	"encoding/json"
	"math"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

const bearerScheme = "bearer"

// newAPI starts from an empty configuration, which has no docs page and puts no $schema in replies.
func newAPI(mux *http.ServeMux) huma.API {
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshal}
	api := humago.New(mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info: &huma.Info{Title: "lubdub", Version: "1",
				Description: "Heartbeats, tasks and failover for a fleet of agents."},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{bearerScheme: {Type: "http", Scheme: "bearer"}},
			},
			Security: []map[string][]string{{bearerScheme: {}}, {}},
		},
		Formats:       map[string]huma.Format{jsonType: format, "json": format}, // the second for huma's +json errors
		DefaultFormat: jsonType,
		Transformers:  []huma.Transformer{reshape},
	})
	api.OpenAPI().Components.Schemas.RegisterTypeAlias(reflect.TypeFor[agentapi.Seconds](), reflect.TypeFor[seconds]())
	api.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) { next(&exchange{humaContext: ctx}) })
	return api
}

// unmarshal is called twice for a body: into an any, to validate it, and then into its struct.
func unmarshal(data []byte, into any) error {
	if err := input.Shape(data); err != nil {
		return err
	}
	if _, validating := into.(*any); !validating {
		if err := input.Body(data, into); err != nil {
			return err
		}
	}
	return json.Unmarshal(data, into)
}

// finishDocument says what huma cannot tell from the types.
func finishDocument(document *huma.OpenAPI) {
	registry := document.Components.Schemas
	failure := &huma.Response{Description: "An error", Content: jsonContent(registry, reflect.TypeFor[apiError]())}
	for _, operation := range operationsOf(document) {
		operation.Responses["default"] = failure
	}
	allowEmptyBodies(document)
	document.Paths[apiPrefix+"/status"].Get.Responses["503"] = &huma.Response{
		Description: "The check cannot tell: the status is unknown",
		Content:     jsonContent(registry, reflect.TypeFor[failover.Report]()),
	}
	schemas := registry.Map()
	delete(schemas, "ErrorModel")
	delete(schemas, "ErrorDetail")
	for name, schema := range schemas {
		if !strings.HasSuffix(name, "Request") {
			schema.AdditionalProperties = true // replies gain keys over time
		}
	}
	for _, name := range []string{"ClaimReply", "Decision"} {
		schemas[name].Properties["task"] = &huma.Schema{AnyOf: []*huma.Schema{schemas[name].Properties["task"], {Type: "null"}}}
	}
}

// allowEmptyBodies lets a body whose keys are all optional be left out.
func allowEmptyBodies(document *huma.OpenAPI) {
	for _, operation := range operationsOf(document) {
		if body := operation.RequestBody; body != nil && body.Content[jsonType] != nil {
			body.Required = len(document.Components.Schemas.SchemaFromRef(body.Content[jsonType].Schema.Ref).Required) > 0
		}
	}
}

func jsonContent(registry huma.Registry, t reflect.Type) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: registry.Schema(t, true, "")}}
}

func operationsOf(document *huma.OpenAPI) (operations []*huma.Operation) {
	for _, item := range document.Paths {
		for _, operation := range []*huma.Operation{item.Get, item.Post, item.Put, item.Delete} {
			if operation != nil {
				operations = append(operations, operation)
			}
		}
	}
	return operations
}

func serveDocument(document *huma.OpenAPI) http.HandlerFunc {
	encoded := sync.OnceValue(func() []byte {
		text, _ := json.Marshal(document) // plain data, which cannot fail
		return text
	})
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(encoded())
	}
}

// seconds is a duration in a request.
type seconds float64

func (s seconds) duration() time.Duration { return human.FromSeconds(float64(s)) }

// Schema gives every duration its range.
func (seconds) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeNumber, Minimum: new(0.0), Maximum: new(human.MaxDuration.Seconds())}
}

// Resolve refuses the one number that no range does.
func (s seconds) Resolve(_ huma.Context, at *huma.PathBuffer) []error {
	if math.IsNaN(float64(s)) {
		return []error{&huma.ErrorDetail{Location: at.String(), Message: "expected a number"}}
	}
	return nil
}
