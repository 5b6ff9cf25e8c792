package metrics

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// maxNames caps the agents, and the queues, that get series of their own.
	maxNames = 500
	// readTimeout is under Prometheus's default of 10 s, so that a silent store shows as down, not as a failed scrape.
	readTimeout = 5 * time.Second
	paused      = string(fleet.Paused)
)

// fleetCollector describes nothing in advance, because its series come and go with the store.
type fleetCollector struct{ db *fleet.DB }

func (fleetCollector) Describe(chan<- *prometheus.Desc) {}

func (c fleetCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	var depths map[string]int
	var inForce *policy.Policy
	report, err := failover.Check(ctx, c.db, failover.CheckOptions{})
	if err == nil || errors.Is(err, failover.ErrNoAgents) {
		depths, inForce, err = views.Of(storeio.From(c.db)).Queues(ctx)
	}
	var spent views.Totals
	if err == nil {
		spent, err = views.Of(storeio.From(c.db)).Totals(ctx)
	}
	p := page(out)
	p.gauge("store_up", "Whether the store answered this scrape.", flag(err == nil))
	if err != nil {
		return
	}
	p.fleet(report, inForce.DegradedAlert)
	p.totals(report.Agents)
	p.problems(report.Problems)
	p.queues(depths)
	p.spending(spent, report.Agents)
	p.agents(report.Agents)
}

type page chan<- prometheus.Metric

// gauge adds a series. labels are names and values in turn.
func (p page) gauge(name, help string, value float64, labels ...string) {
	pairs := prometheus.Labels{}
	for pair := range slices.Chunk(labels, 2) {
		pairs[pair[0]] = label(pair[1])
	}
	p <- prometheus.MustNewConstMetric(prometheus.NewDesc("lubdub_"+name, help, nil, pairs), prometheus.GaugeValue, value)
}

// label mends what another program may have stored.
func label(value string) string { return strings.ToValidUTF8(value, "\uFFFD") }

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func (p page) fleet(r failover.Report, degradedAlert int) {
	statuses := []failover.Status{failover.StatusOK, failover.StatusWarning, failover.StatusCritical, failover.StatusUnknown}
	p.gauge("fleet_status", "The check's result: 0 ok, 1 warning, 2 critical, 3 no agents to judge.",
		float64(slices.Index(statuses, r.Status)))
	p.gauge("agents_degraded", "Agents that cooldowns keep from working.", float64(r.DegradedCount))
	p.gauge("agents_degraded_alert", "Whether the degraded agents have reached the policy's degraded_alert.",
		flag(r.DegradedCount >= degradedAlert))
	if r.Status != failover.StatusUnknown {
		p.gauge("monitor_running", "Whether any monitor is making passes.", flag(r.MonitorRunning))
	}
	if r.MonitorAgeSeconds != nil {
		p.gauge("monitor_age_seconds", "Time since any monitor's last recorded pass.", *r.MonitorAgeSeconds)
	}
}

// stateOf keeps a paused agent, which may well be dead, from raising an alert.
func stateOf(a failover.AgentReport) string {
	if a.Mode == fleet.Paused {
		return paused
	}
	return string(a.State)
}

func (p page) totals(agents []failover.AgentReport) {
	states, held, away := map[string]float64{}, 0.0, 0.0
	for _, a := range agents {
		states[stateOf(a)]++
		held += float64(a.HeldTasks)
		away += flag(a.ServedBy != a.Name)
	}
	for _, state := range []failover.State{failover.Healthy, failover.Quiet, failover.Unknown, failover.Stuck, failover.Dead} {
		p.gauge("agents", "Agents in each state, less the paused.", states[string(state)], "state", string(state))
	}
	p.gauge("agents_paused", "Agents that an operator has paused.", states[paused])
	p.gauge("tasks_held", "Tasks that the fleet's agents hold.", held)
	p.gauge("roles_away", "Roles that an agent other than the primary holds.", away)
}

func (p page) problems(open []fleet.Problem) {
	counts := map[[2]string]float64{}
	for _, problem := range open {
		counts[[2]string{string(problem.Code), string(problem.Severity)}]++
	}
	for kind, count := range counts {
		p.gauge("problems", "Open problems.", count, "code", kind[0], "severity", kind[1])
	}
}

func (p page) queues(depths map[string]int) {
	deepestFirst := func(a, b string) int { return cmp.Or(depths[b]-depths[a], cmp.Compare(a, b)) }
	total := 0
	for i, queue := range slices.SortedFunc(maps.Keys(depths), deepestFirst) {
		if total += depths[queue]; i < maxNames {
			p.gauge("queue_pending_tasks", "Pending tasks in each of the deepest queues.", float64(depths[queue]), "queue", queue)
		}
	}
	p.gauge("tasks_pending", "Pending tasks in all queues.", float64(total))
}

func (p page) agents(all []failover.AgentReport) {
	gravity := func(a failover.AgentReport) float64 {
		return 4*flag(a.Severity.AtLeast(fleet.Critical)) + 2*flag(a.Severity != fleet.OK && a.State != failover.Quiet) +
			flag(a.Degraded)
	}
	slices.SortStableFunc(all, func(a, b failover.AgentReport) int { return cmp.Compare(gravity(b), gravity(a)) })
	shown := all[:min(len(all), maxNames)]
	p.gauge("agents_omitted", "Agents left without series of their own by the cap.", float64(len(all)-len(shown)))
	for _, a := range shown {
		p.gauge("agent_state", "1 for the state that an agent is in.", 1, "agent", a.Name, "state", stateOf(a))
		p.gauge("agent_degraded", "Whether cooldowns keep an agent from working.", flag(a.Degraded), "agent", a.Name)
		p.gauge("agent_held_tasks", "Tasks that an agent holds.", float64(a.HeldTasks), "agent", a.Name)
		p.gauge("agent_activity", "1 for what an agent is doing.", 1, "agent", a.Name, "activity", string(a.Activity))
		p.turnsAndInstances(a)
		p.heartbeat(a.Name, failover.InfraTier, a.InfraAgeSeconds, a.InfraThresholdSeconds)
		p.heartbeat(a.Name, failover.FunctionalTier, a.FunctionalAgeSeconds, a.FunctionalThresholdSeconds)
	}
}

// turnsAndInstances counts them, since their ids would make new series for ever.
func (p page) turnsAndInstances(a failover.AgentReport) {
	turns, instances := map[failover.Activity]float64{}, map[failover.State]float64{}
	for _, turn := range a.Turns {
		turns[turn.Activity]++
	}
	for _, instance := range a.Instances {
		instances[instance.State]++
	}
	for activity, count := range turns {
		p.gauge("agent_turns", "An agent's open turns, by activity.", count, "agent", a.Name, "activity", string(activity))
	}
	for state, count := range instances {
		p.gauge("agent_instances", "An agent's instances in each state.", count, "agent", a.Name, "state", string(state))
	}
}

func (p page) heartbeat(agent string, tier failover.Tier, age *float64, threshold float64) {
	p.gauge("agent_heartbeat_threshold_seconds", "The age past which a heartbeat is stale.", threshold,
		"agent", agent, "tier", string(tier))
	if age != nil {
		p.gauge("agent_heartbeat_age_seconds", "Time since an agent's last heartbeat.", *age,
			"agent", agent, "tier", string(tier))
	}
}
