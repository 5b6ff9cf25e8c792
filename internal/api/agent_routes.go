package api

import (
	"net/http"
	"reflect"
	"regexp"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/api/agentapi"
)

// mount adds routes that the sidecar's socket serves too. huma only documents them.
func mount(g group, routes []agentapi.Route) {
	document := g.api.OpenAPI()
	for _, route := range routes {
		operation := describe(route, document.Components.Schemas)
		operation.Path, operation.Tags = g.prefix+route.Path, []string{g.tag}
		document.AddOperation(operation)

		handle := g.agents.Handler(route)
		g.mux.HandleFunc(route.Method+" "+operation.Path, func(w http.ResponseWriter, r *http.Request) {
			handle(w, r)
			if g.showAtOnce && route.Method != http.MethodGet {
				g.overview.drop()
			}
		})
	}
}

var pathName = regexp.MustCompile(`{(\w+)}`)

func describe(route agentapi.Route, registry huma.Registry) *huma.Operation {
	operation := &huma.Operation{
		OperationID: route.ID, Method: route.Method, Summary: route.Summary,
		DefaultStatus: http.StatusNoContent, Responses: map[string]*huma.Response{"204": {Description: "No Content"}},
	}
	if route.Reply != nil {
		operation.DefaultStatus = http.StatusOK
		operation.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: jsonContent(registry, route.Reply)}}
	}
	for _, name := range pathName.FindAllStringSubmatch(route.Path, -1) {
		operation.Parameters = append(operation.Parameters,
			&huma.Param{Name: name[1], In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
	}
	switch {
	case route.Method == http.MethodGet:
		for _, field := range reflect.VisibleFields(route.Request) {
			key, required := agentapi.Key(field)
			schema := huma.SchemaFromField(registry, field, "")
			operation.Parameters = append(operation.Parameters,
				&huma.Param{Name: key, In: "query", Required: required, Description: schema.Description, Schema: schema})
		}
	case route.Request.NumField() > 0:
		operation.RequestBody = &huma.RequestBody{Content: jsonContent(registry, route.Request)}
	}
	return operation
}
