package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/api/input"
)

const (
	apiPrefix    = socket.Prefix
	healthPath   = "/healthz"
	documentPath = "/openapi.json"
	jsonType     = "application/json"
)

func (s *Server) addRoutes() {
	s.api = newAPI(s.mux)

	g := group{Server: s, prefix: apiPrefix, tag: "Fleet"}
	register(g, "GET /status", "getStatus", "Check the fleet", s.status)
	route(g, "GET /overview", "getOverview", "Get what the dashboard shows", s.getOverview)
	register(g, "GET /events", "listEvents", "List events, oldest first", s.events)
	route(g, "GET /stats", "listStats", "Sum up each agent's runs, turns and deaths", s.stats)
	route(g, "GET /spend", "getSpending", "Sum up what the agents have spent, and how the budgets stand", s.spend)
	route(g, "GET /agents/{agent}", "getAgent", "Get an agent's state, work and past", s.agentStory)
	route(g, "GET /queues", "getQueues", "Count the pending tasks in each queue", s.queues)
	route(g, "GET /roles", "listRoles", "List the roles that are away from their primary", s.roles)
	route(g, "GET /roles/{primary}", "getRole", "Get a role's holder and epoch", s.role)
	route(g, "GET /cooldowns", "listCooldowns", "List running cooldowns", s.cooldowns)
	route(g, "GET /mutes", "listMutes", "List running mutes", s.mutes)
	route(g, "GET /policy", "getPolicy", "Get the policy in force", s.policy)

	g = group{Server: s, prefix: apiPrefix, tag: "Agents"}
	route(g, "POST /instances/{instance}/beat", "beatInstance", "Write an infra heartbeat", s.infraBeat)
	action(g, "POST /instances/{instance}/exit", "reportExit", "Report an exit and release the instance's tasks", s.reportExit)
	route(g, "POST /activity", "watchClaims", "List the claims that are lost, waiting for one if asked", s.agents.awaitLoss)
	s.agents.addForAgents(g)

	g = group{Server: s, prefix: apiPrefix, tag: "Tasks", showAtOnce: true}
	s.agents.addForTasks(g)
	register(g, "GET /tasks", "listTasks", "List the newest tasks, with long texts cut", s.tasks)
	route(g, "GET /tasks/{id}/story", "getTaskStory", "Get a task with the attempt that is running", s.taskStory)
	route(g, "POST /tasks/{id}/retry", "retryTask", "Give a failed or cancelled task fresh attempts", s.changeTask("retry"))
	route(g, "POST /tasks/{id}/release", "releaseTask", "Take a task from its holder", s.changeTask("release"))
	route(g, "POST /tasks/{id}/cancel", "cancelTask", "Cancel a task", s.changeTask("cancel"))
	route(g, "POST /bulk/{action}", "changeTasks", "Retry, release or cancel the tasks that match", s.changeTasks)

	g = group{Server: s, prefix: apiPrefix, tag: "Operator", showAtOnce: true}
	route(g, "PUT /policy", "applyPolicy", "Replace the policy with a fleet file", s.apply)
	action(g, "PUT /agents/{agent}/mode", "setMode", "Pause, drain, resume or retire an agent", s.setMode)
	route(g, "POST /agents/{agent}/stop", "stopAgent", "Abort an agent's turns and hand its tasks back", s.stopAgent)
	route(g, "POST /agents/{agent}/resume", "resumeAgent", "Undo a stop, and make the agent active", s.resumeAgent)
	route(g, "POST /stop", "stopAll", "Stop every agent", s.stopAll)
	route(g, "POST /resume", "resumeAll", "Undo every stop, and change no mode", s.resumeAll)
	action(g, "PUT /agents/{agent}/timeout", "setTimeout", "Change an agent's run timeout", s.setTimeout)
	route(g, "POST /agents/{agent}/cooldowns", "addCooldown", "Cool an agent or one of its models", s.addCooldown)
	route(g, "DELETE /agents/{agent}/cooldowns", "clearCooldowns", "End an agent's cooldowns", s.clearCooldowns)
	action(g, "POST /agents/{agent}/turns/{turn}/abort", "abortTurn", "Tell an open turn to end", s.abortTurn)
	route(g, "POST /roles/{primary}/switch", "switchRole", "Move a role", s.switchRole)
	route(g, "POST /hold/end", "endHold", "End a FLEET_SILENT hold", s.endHold)
	route(g, "POST /mutes", "mute", "Mute alerts for a time", s.mute)

	g = group{Server: s, prefix: apiPrefix, tag: "Runs"}
	register(g, "GET /runs", "listAllRuns", "List the latest runs of any project", s.runs)
	register(g, "GET /projects/{project}/runs", "listRuns", "List a project's latest runs", s.projectRuns)
	s.agents.addForRuns(g)
	g.showAtOnce = true
	route(g, "POST /projects/{project}/runs/reset", "resetRuns", "Reset frozen runs", s.resetRuns)
	route(g, "POST /runs/{id}/reset", "resetRun", "Reset one frozen run", s.resetRun)

	g = group{Server: s, prefix: "/api/debug/agent", tag: "Orchestrators"}
	route(g, "POST /start/{project_id}/{agent}", "debugStart", "Record the start of a run", s.debugStart)
	route(g, "POST /complete/{project_id}/{agent}", "debugComplete", "Record the end of a run", s.debugComplete)
	route(g, "GET /timeout/{project_id}", "debugTimeout", "List frozen runs", s.debugTimeout)
	route(g, "GET /execution/{project_id}", "debugExecution", "Get the runs of a project, or of one agent in it",
		s.debugExecution)
	route(g, "POST /reset/{project_id}", "debugReset", "Reset frozen runs", s.debugReset)

	route(group{Server: s, tag: "Monitor"}, "GET "+healthPath, "getHealth", "Check that this monitor's passes succeed", s.health)

	finishDocument(s.api.OpenAPI())
	s.mux.Handle("GET "+documentPath, serveDocument(s.api.OpenAPI()))
}

// group is what a run of routes has in common.
type group struct {
	*Server
	prefix, tag string
	// showAtOnce drops the overview's cache after a write, which agents' steady writes must not.
	showAtOnce bool
}

type reply[B any] struct{ Body B }

// route adds an operation that answers 200 with JSON.
func route[I, B any](g group, pattern, id, summary string, handle func(context.Context, *I) (B, error)) {
	register(g, pattern, id, summary, func(ctx context.Context, in *I) (*reply[B], error) {
		body, err := handle(ctx, in)
		return &reply[B]{body}, err
	})
}

// action adds an operation that answers 204.
func action[I any](g group, pattern, id, summary string, handle func(context.Context, *I) error) {
	register(g, pattern, id, summary, func(ctx context.Context, in *I) (*struct{}, error) { return nil, handle(ctx, in) })
}

func register[I, O any](g group, pattern, id, summary string, handle func(context.Context, *I) (*O, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	operation := huma.Operation{
		OperationID: id, Method: method, Path: g.prefix + path, Summary: summary, Tags: []string{g.tag},
		MaxBodyBytes: input.MaxBody, BodyReadTimeout: front.ReadTimeout,
		// A misspelt option must not loosen a check in silence.
		RejectUnknownQueryParameters: g.prefix == apiPrefix,
	}
	huma.Register(g.api, operation, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		if g.showAtOnce && method != http.MethodGet {
			g.overview.drop()
		}
		if err != nil {
			return nil, apierror.Explain(err, g.log)
		}
		return out, nil
	})
}
