// The list of agents.

import { bounded, byId, h, patch } from "./dom.js";
import { between, count, number, sentence, span } from "./format.js";
import { groupOf, groups, worstFirst } from "./groups.js";
import { actionsColumn, bar, columns, empty, footer, icon, moreButton, tag } from "./widgets.js";

export function drawAgents(page) {
  const { agents } = page.overview.report;
  const matching = worstFirst(agents.filter(matcher(page.filter)));
  const shown = bounded(matching, page.limits.of("agents"), byId("agents"), (agent) => agent.name);
  const of = matching.length < agents.length ? `${number(matching.length)} of ` : "";
  patch(byId("agent-count"), of + number(agents.length), page.filter.group && ` · ${page.filter.group}`);
  patch(
    byId("agent-list"),
    shown.length === 0
      ? empty(agents.length === 0 ? "None has had a heartbeat." : "No agent matches the filter.")
      : h("table", {},
        columns(["state", "State"], ["name", "Agent"], ["beat", "Infra heartbeat"], ["beat", "Functional heartbeat"], actionsColumn()),
        h("tbody", {}, shown.map((agent) => row(agent, page)))),
    footer("agents", shown.length, matching.length, page.limits.canGrow("agents"), "Filter to find the rest."),
  );
}

function matcher({ text, group }) {
  const words = text.toLowerCase().split(/\s+/);
  const chosen = groups.find(({ name }) => name === group);
  return (agent) => {
    const about = `${agent.name} ${agent.state} ${agent.mode} ${groupOf(agent).name}`.toLowerCase();
    return (!chosen || chosen.has(agent)) && words.every((word) => about.includes(word));
  };
}

function row(agent, { overview, live, canAct }) {
  const group = groupOf(agent);
  const state = live ? [icon(group.icon), sentence(group.name)] : `Was ${group.name}`;
  const reason = h("p", { class: "soft" }, reasonOf(agent, group));
  const isWell = group.name === "healthy"; // and so needs only one line
  const cooldowns = (agent.cooldowns ?? []).map(({ model, reason: why, until }) =>
    tag("info", `${model || "agent"} cooling ${between(overview.report.checked_at, until)} · ${why.replaceAll("_", " ")}`));
  return h("tr", { "data-row": true, "data-key": agent.name, "data-tone": group.tone },
    h("td", { class: "status" }, h("span", { class: "state toned" }, state)),
    h("th", { scope: "row" },
      h("div", { class: "line" },
        h("strong", {}, agent.name),
        agent.mode === "draining" && tag("neutral", "draining"),
        agent.served_by !== agent.name && tag("warning", `served by ${agent.served_by}`),
        isWell && reason),
      !isWell && reason,
      cooldowns.length > 0 && h("div", { class: "line tags" }, cooldowns)),
    gauge("Infra", agent.infra_age_seconds, agent.infra_threshold_seconds, group),
    gauge("Functional", agent.functional_age_seconds, agent.functional_threshold_seconds, group),
    h("td", { class: "actions" }, canAct && moreButton("agent", agent.name, agent.name)));
}

function reasonOf(agent, group) {
  if (group.name === "paused" || group.name === "degraded") return `takes no work; ${agent.state === "healthy" ? "" : `${agent.state}: `}${agent.reason}`;
  if (group.name === "healthy" && agent.held_tasks > 0) return `working on ${count(agent.held_tasks, "task")}`;
  return agent.reason;
}

function gauge(tier, age, limit, group) {
  const late = age === null || age > limit;
  // A late beat is no trouble in an agent that may be idle, and a fresh one is no comfort in an agent that has exited.
  const troubled = group.tone === "critical" || group.tone === "warning";
  const freshTone = group.name === "dead" || group.name === "paused" ? "neutral" : "ok";
  const lateTone = troubled ? group.tone : "neutral";
  return h("td", { class: "gauge", "data-tone": late ? lateTone : freshTone },
    h("span", { class: "tier soft" }, tier),
    h("p", { class: "figure" },
      h(late && troubled ? "strong" : "span", { class: late && "toned" }, age === null ? "never" : span(age)),
      h("span", { class: "soft" }, `${age > limit ? ">" : "/"} ${span(limit)}`)),
    bar(age === null ? 0 : Math.max(0.03, age / limit)));
}
