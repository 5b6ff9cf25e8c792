// The fleet's list of agents.

import { toAgent, toList, toTask } from "./address.js";
import { agentMenu, stopAllButton } from "./agent-actions.js";
import { mutedTag } from "./alert-actions.js";
import { focusedRow, h } from "./dom.js";
import { between, count, number, span, words } from "./format.js";
import { groupOf, lookOf } from "./groups.js";
import { limitOf } from "./limits.js";
import { actionsColumn, empty, footer, panel, row, table } from "./panel.js";
import { nameOf } from "./task-rows.js";
import { bar, dotted, link, message, moreButton, state, tag, title } from "./widgets.js";

const usual = 20;

/**
 * Which agents to ask the monitor for. A row with the focus stays, wherever it now sorts.
 * @type {(address: Address) => Query}
 */
export const agentsWanted = ({ section, query: { group, search } }) =>
  section ? { limit: 0 } : { group, search: search?.trim(), limit: limitOf("agents", usual), keep: focusedRow("agents") };

/** @param {Scene} scene */
export function agentsPanel(scene) {
  const { report: { agents }, agents: all, omitted } = scene.overview;
  const { group, search } = scene.address.query;
  const matching = agents.length + omitted.agents;
  const heads = [
    h("span", { id: "agent-count", class: "soft" },
      dotted(`${matching < all ? `${number(matching)} of ` : ""}${number(all)}`, group)),
    (group || search) && link(toList(""), "Show all"),
    scene.canAct && all > scene.overview.stopped && stopAllButton(),
    h("input", {
      id: "filter", name: "search", type: "search", placeholder: "Filter by name or state", "aria-label": "Filter agents",
      "aria-keyshortcuts": "/", autocomplete: "off", spellcheck: "false",
    }),
  ];
  return panel("agents", "Agents", heads,
    agents.length === 0
      ? empty(all === 0 ? "None has had a heartbeat." : "No agent matches the filter.")
      : table([["state", "State"], ["name", "Agent"], ["beat", "Infra heartbeat"], ["beat", "Functional heartbeat"],
        actionsColumn],
        agents.map((agent) => agentRow(agent, scene))),
    footer({ id: "agents", usual, shown: agents.length, atHand: matching, total: matching,
      rest: omitted.agents > 0 && "Filter to find one." }));
}

/** @type {(agent: Agent, scene: Scene) => Element} */
function agentRow(agent, { overview, now, live, canAct }) {
  const group = groupOf(agent);
  const held = overview.held_tasks.find((task) => task.claimed_by === agent.name);
  const holds = held && [link(toTask(held.id), nameOf(held)),
    agent.held_tasks > 1 && ` and ${count(agent.held_tasks - 1, "other")}`];
  const cooldowns = (agent.cooldowns ?? []).map(({ model, reason, until }) =>
    tag("info", `${model || "agent"} cooling ${between(now, until)} · ${words(reason)}`));
  return row("tr", agent.name, group.tone,
    h("td", { class: "status" }, live ? state(group) : `Was ${group.name}`),
    h("th", { scope: "row" },
      h("div", { class: "line" }, title(toAgent(agent.name), agent.name), tagsOf(agent), mutedTag(overview, agent.name)),
      h("p", { class: "soft" }, dotted(message(reasonOf(agent)), holds)),
      cooldowns.length > 0 && h("div", { class: "line tags" }, cooldowns)),
    gauges(agent).map(([tone, content]) => h("td", { class: "gauge", "data-tone": tone }, content)),
    h("td", { class: "actions" }, canAct && moreButton(agent.name, () => agentMenu(agent))));
}

/** @param {Agent} agent */
export function tagsOf({ name, state: health, severity, activity, mode, served_by: servedBy }) {
  return [
    health !== "dead" && tag(lookOf(activity).tone, activity),
    mode === "draining" && tag("neutral", "draining"),
    health === "healthy" && severity !== "ok" && tag("warning", "check its instances"),
    servedBy !== name && tag("warning", `served by ${servedBy}`),
  ];
}

/** @param {Agent} agent */
export function reasonOf(agent) {
  const { name } = groupOf(agent);
  if (name === "braked") return agent.brake ?? "";
  if (name !== "paused" && name !== "degraded") return agent.reason;
  return `takes no work; ${agent.state === "healthy" ? "" : `${agent.state}: `}${agent.reason}`;
}

/** @param {Agent} agent */
export const gauges = (agent) => [
  gauge("Infra", agent.infra_age_seconds, agent.infra_threshold_seconds, groupOf(agent)),
  gauge("Functional", agent.functional_age_seconds, agent.functional_threshold_seconds, groupOf(agent)),
];

/** @type {(tier: string, age: number | null, limit: number, group: import("./groups.js").Look) => [Tone, Child]} */
function gauge(tier, age, limit, group) {
  const late = age === null || age > limit;
  // A late beat is no trouble in an agent that may be idle, and a fresh one is no comfort in an agent that has exited.
  const troubled = group.tone === "critical" || group.tone === "warning";
  const freshTone = group.name === "dead" || group.name === "paused" ? "neutral" : "ok";
  const lateTone = troubled ? group.tone : "neutral";
  return [late ? lateTone : freshTone, [
    h("span", { class: "tier soft" }, tier),
    h("p", { class: "figure" },
      h(late && troubled ? "strong" : "span", { class: late && "toned" }, age === null ? "never" : span(age)),
      h("span", { class: "soft" }, `${late && age !== null ? ">" : "/"} ${span(limit)}`)),
    bar(age === null ? 0 : Math.max(0.03, age / limit)),
  ]];
}
