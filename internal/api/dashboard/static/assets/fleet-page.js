// The fleet at a glance.

import { toAgent, toList, toQueue } from "./address.js";
import { menuOf, resumeAll, switchRole } from "./agent-actions.js";
import { agentsPanel } from "./agents.js";
import { alertsAbout, endHold, unmute } from "./alert-actions.js";
import { query } from "./api.js";
import { h } from "./dom.js";
import { between, count, number } from "./format.js";
import { columns, listPanel } from "./panel.js";
import { problemsPanel, timelinePanel } from "./problems.js";
import { taskCells } from "./task-rows.js";
import { actionButton, age, agentLink, bar, body, dotted, icon, link, message, moreButton, tag, title } from "./widgets.js";

/**
 * Returns the one agent that the filter leaves, if it leaves one.
 * @type {(address: Address, overview: Overview | undefined) => string | undefined}
 */
const singledOut = ({ query: { group, search } }, overview) =>
  (group || search) && overview?.report.agents.length === 1 ? overview.report.agents[0].name : undefined;

/** @type {Page} */
export const fleetPage = {
  title: () => "",
  eager: true,
  sources(address, overview) {
    const agent = singledOut(address, overview);
    return agent ? [`events${query({ agent, limit: 20 })}`] : [];
  },
  draw: (scene) => [
    scene.live && notices(scene),
    columns(
      [problemsPanel(scene, scene.overview.report.problems, scene.overview.omitted.problems), agentsPanel(scene), tasks(scene)],
      [roles(scene), queues(scene), mutes(scene), timeline(scene)]),
  ],
};

/** @param {Scene} scene */
function notices({ overview: { mutes: running, hold_until: holdUntil, unheard, stopped, queues: depths }, now, canAct }) {
  /** @type {(key: string, tone: Tone, text: Child, button: Child) => Element} */
  const notice = (key, tone, text, button) =>
    h("div", { class: "notice", "data-key": key, "data-tone": tone }, icon("paused"), h("p", {}, text), canAct && button);
  const all = running.find(({ subject }) => subject === "");
  return h("div", { id: "notices", class: "notices" },
    holdUntil && notice("hold", "critical",
      [h("strong", {}, "Recovery is on hold"),
        ` for another ${between(now, holdUntil)}. Most of the fleet went silent at once, which points to the network.`],
      actionButton("End the hold", () => endHold(holdUntil))),
    stopped > 0 && notice("stopped", "warning",
      [h("strong", {}, `${count(stopped, "agent")} stopped`), " by an operator. Turns are aborted as they start."],
      actionButton("Resume all", () => resumeAll(stopped))),
    unheard.slice(0, 3).map((name) => notice(`unheard ${name}`, "warning",
      [link(toQueue(name), count(depths[name] ?? 1, "task")), ...name === "any"
        ? [" will wait until an agent of the pool is active."]
        : [" will wait until ", agentLink(name), " takes work, or its role is moved."]],
      name !== "any" && actionButton("Actions", () => menuOf(name),
        { "aria-label": `Actions for the queue of ${name}` }))),
    all && notice("mute", "neutral",
      [h("strong", {}, "All alerts are muted"), ` for another ${between(now, all.until)}. Recovery goes on.`],
      actionButton("Unmute", () => unmute(all))));
}

/** @param {Scene} scene */
function tasks(scene) {
  const { held_tasks: held, failed_tasks: failed, pending_tasks: pending, omitted } = scene.overview;
  /** @type {(status: string, text: string) => Child} */
  const rest = (status, text) => link(toList("tasks", { status }), text);
  const common = { keyOf: (/** @type {Task} */ task) => task.id, cells: (/** @type {Task} */ task) => taskCells(scene, task) };
  return [
    listPanel(scene, {
      ...common, id: "held", name: "Held tasks", items: held, usual: 8, omitted: omitted.held_tasks,
      none: "No agent holds a task.",
      rest: omitted.held_tasks > 0 && rest("in_progress", "All held tasks"),
    }),
    listPanel(scene, {
      ...common, id: "failed", name: "Failed tasks", items: failed, usual: 3, open: true, aside: "the latest",
      rest: rest("failed", "All failed tasks"),
    }),
    listPanel(scene, {
      ...common, id: "next", name: "Next in line", items: pending, usual: 3, open: true, aside: "the head of each queue",
      rest: rest("pending", "All waiting tasks"),
    }),
  ];
}

/** @param {Scene} scene */
const roles = (scene) => listPanel(scene, {
  id: "roles", name: "Roles", items: scene.overview.roles, usual: 5, none: "Every agent holds its own role.",
  aside: scene.overview.roles.length > 0 && `${number(scene.overview.roles.length)} moved`,
  keyOf: (role) => role.primary,
  cells: ({ primary, holder, manual, reason, epoch, since }) => [
    "neutral",
    body([
      title(toAgent(primary), primary), icon("arrow"), h("span", { class: "unseen" }, "is served by"),
      title(toAgent(holder), holder),
      manual && tag("neutral", "by hand"), age(since, scene.now),
    ], dotted(`epoch ${epoch}`, reason && message(reason))),
    scene.canAct && moreButton(`the role of ${primary}`, () => switchRole(primary)),
  ],
});

/** @param {Scene} scene */
function queues(scene) {
  const depths = Object.entries(scene.overview.queues).sort(([, a], [, b]) => b - a);
  return listPanel(scene, {
    id: "queues", name: "Queues", items: depths, usual: 6, omitted: scene.overview.omitted.queues, none: "No task is waiting.",
    aside: depths.length > 0 && "tasks waiting",
    keyOf: ([name]) => name,
    cells: ([name, depth]) => [
      "neutral",
      body([title(toQueue(name), name), name === "any" && h("span", { class: "soft" }, "the shared pool")]),
      bar(Math.max(0.03, depth / Math.max(10, depths[0][1]))),
      h("span", { class: "figure" }, number(depth)),
    ],
  });
}

/** @param {Scene} scene */
const mutes = (scene) => listPanel(scene, {
  id: "mutes", name: "Mutes", items: scene.overview.mutes.filter(({ subject }) => subject), usual: 10,
  keyOf: ({ subject }) => subject,
  cells: ({ subject, until }) => [
    "neutral",
    body(alertsAbout(subject), `for another ${between(scene.now, until)}`),
    scene.canAct && actionButton("Unmute", () => unmute({ subject, until }), { "aria-label": `Unmute ${subject}` }),
  ],
});

/**
 * The timeline follows the filter of the agents.
 * @param {Scene} scene
 */
function timeline(scene) {
  const { address, overview, replies } = scene;
  const agent = singledOut(address, overview);
  if (agent && replies.length > 0) return timelinePanel(scene, replies[0].body, { agent }, `about ${agent}`);
  if (!address.query.group && !address.query.search) return timelinePanel(scene, overview.events, {});
  const shown = new Set(overview.report.agents.map(({ name }) => name));
  return timelinePanel(scene, overview.events.filter((event) => shown.has(event.agent ?? "")), {},
    "the latest, about these agents");
}
