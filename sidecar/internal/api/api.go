// Package api serves /v1 and its OpenAPI document. Each resource has a file, and reaches the sidecar
// through a small interface.
package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/tarry/tarry/internal/apitypes"
)

// Services are what the routes act on.
type Services struct {
	Topology    Topology
	DeadLetters DeadLetters
	Backlogs    Backlogs
	Publisher   Publisher
	Controller  Controller
	Puller      Puller
	History     History
	Inspector   func() (Inspector, error)
	Clock       Clock // nil except under "tarry dev"
}

// Mount adds /v1, behind the guard, and /openapi.json, which tells nothing about the deployment.
func Mount(mux *http.ServeMux, guard func(http.Handler) http.Handler, services Services) {
	config := huma.DefaultConfig("Tarry", "1")
	// The docs page would load scripts from another site, and the hooks add links to SchemasPath.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true // a misspelt dry_run must not write
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", Description: "Needed whenever http.token is set."},
	}
	config.Security = []map[string][]string{{"token": {}}}
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshal}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Transformers = append(config.Transformers, withoutValues)

	v1 := http.NewServeMux()
	api := humago.New(v1, config)
	api.UseMiddleware(limitBodies(api))
	if services.Clock != nil {
		api.UseMiddleware(tellClock(services.Clock))
		addClock(api, services.Clock)
	}
	addDeclare(api, services.Topology)
	addExchanges(api, services.Topology)
	addQueues(api, services.Topology)
	addBacklogs(api, services.Backlogs, services.Inspector)
	addBindings(api, services.Topology)
	addDownstreams(api, services.Topology)
	addRoute(api, services.Topology)
	addMessages(api, services.Publisher)
	addControl(api, services.Controller, services.Inspector)
	addPull(api, services.Puller)
	addInspect(api, services.Inspector)
	addHistory(api, services.History)
	addKeys(api, services.Inspector)
	addBulk(api, services.Inspector)
	addDeadLetters(api, services.DeadLetters)
	v1.HandleFunc("/v1/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, http.StatusNotFound, "no operation has this method and path; see /openapi.json")
	})
	mux.Handle("/v1/", guard(v1))
	mux.Handle("GET /openapi.json", v1)
}

func operation(method, path, id, summary string) huma.Operation {
	return huma.Operation{Method: method, Path: "/v1" + path, OperationID: id, Summary: summary, MaxBodyBytes: 1 << 20}
}

type response[T any] struct{ Body T }

// respond takes any error that is not a refusal for trouble with Kafka.
func respond[T any](body T, err error) (*response[T], error) {
	if err == nil {
		return &response[T]{body}, nil
	}
	if refusal, ok := errors.AsType[*apitypes.Error](err); ok {
		return nil, huma.NewError(refusal.Status, refusal.Detail)
	}
	return nil, huma.Error503ServiceUnavailable(err.Error())
}

// writeError gives errors from outside huma the same form as its own.
func writeError(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // the client has gone
}

type paging struct {
	After string `query:"after" doc:"The previous page's next."`
	Limit int    `query:"limit" minimum:"1" maximum:"10000" default:"500"`
}

// pageOf goes by key and not by position, so that changes between pages neither skip nor repeat others.
func pageOf[T any](sorted []T, p *paging, key func(T) string) apitypes.Page[T] {
	start, found := slices.BinarySearchFunc(sorted, p.After, func(item T, after string) int { return strings.Compare(key(item), after) })
	if found {
		start++
	}
	end := min(start+p.Limit, len(sorted))
	page := apitypes.Page[T]{Items: append([]T{}, sorted[start:end]...)}
	if end < len(sorted) {
		page.Next = key(sorted[end-1])
	}
	return page
}
