// Tasks, runs and events of any kind, newest first, with filters and in pages.

import { toList, toTask } from "./address.js";
import { query } from "./api.js";
import { h } from "./dom.js";
import { count, gist, sentence, span } from "./format.js";
import { lookOf } from "./groups.js";
import { actionsColumn, empty, row, table } from "./panel.js";
import { eventCells } from "./problems.js";
import { take } from "./sheet.js";
import { resetRun } from "./task-actions.js";
import { nameOf, remarks, taskButton, whose } from "./task-rows.js";
import { actionButton, agentLink, dotted, link, moment, state, title } from "./widgets.js";

const pageSize = 50;

/** @typedef {{name: string, label: string, choices?: string[][], hints?: string[], read?: (typed: string) => string}} Filter */

/**
 * @template T
 * @param {{section: string, noun: string, filters: Filter[], items: (scene: Scene, items: T[]) => Child}} list
 * @returns {Page}
 */
function listPage({ section, noun, filters, items }) {
  /** @param {Address} address */
  const chosen = (address) =>
    Object.fromEntries(filters.map(({ name, read = String }) => [name, read(address.query[name] ?? "")]));

  /** @type {(scene: Scene, reply: Reply<T[]>, filtered: boolean) => Child} */
  function listed(scene, { body, next }, filtered) {
    const { address } = scene;
    return [
      body.length > 0 ? items(scene, body.toReversed()) : empty(`No ${noun}${filtered ? " matches the filter" : "s"}.`),
      (body.length > 0 || address.query.cursor) && h("footer", {},
        h("span", {}, `${count(body.length, noun)}, newest first. ${next ? "There are older ones." : "None is older."}`),
        address.query.cursor && link(toList(section, chosen(address)), "Newest"),
        next && link(toList(section, { ...chosen(address), cursor: next }), "Older")),
    ];
  }

  return {
    title: () => sentence(section),
    eager: true,
    sources: (address) => [section + query({ ...chosen(address), cursor: address.query.cursor, limit: pageSize })],
    draw(scene) {
      const { address, replies: [reply] } = scene;
      const filtered = Object.values(chosen(address)).some(Boolean);
      return [
        h("header", { class: "summary" }, h("h1", {}, sentence(section))),
        h("section", { id: "list", class: "panel", "aria-label": sentence(section), tabindex: -1 },
          h("form", { class: "filters", role: "search" },
            filters.map((filter) => field(filter, address)), h("button", {}, "Filter"),
            filtered && link(toList(section), "Clear")),
          reply && listed(scene, reply, filtered)),
      ];
    },
  };
}

/** @type {(filter: Filter, address: Address) => Element} */
function field({ name, label, choices, hints }, address) {
  const given = address.query[name] ?? "";
  const unlisted = choices && !choices.some(([value]) => value === given) ? [[given, given]] : [];
  return h("label", {}, label,
    choices
      ? h("select", { name }, [...choices, ...unlisted].map(([value, text]) => h("option", { value }, text)))
      : h("input", { name, type: "search", list: hints && `${name}-hints`, autocomplete: "off", spellcheck: "false" }),
    hints && h("datalist", { id: `${name}-hints` }, hints.map((value) => h("option", { value }))));
}

/** @type {(...all: string[]) => Filter} */
const statuses = (...all) => ({
  name: "status", label: "Status",
  choices: [["", "Any"], ...all.map((status) => [status, sentence(status === "timeout" ? "frozen" : status)])],
});

export const tasksPage = listPage({
  section: "tasks", noun: "task",
  filters: [
    statuses("pending", "in_progress", "completed", "failed", "cancelled"),
    { name: "claimed_by", label: "Held or ended by" }, { name: "assigned_to", label: "For" },
    { name: "project", label: "Project" },
  ],
  items: (scene, /** @type {Task[]} */ tasks) => table(
    [["status", "Status"], ["name", "Task"], ["agent", "Agent"], ["time", "Created"], actionsColumn],
    tasks.map((task) => row("tr", task.id, "neutral",
      h("td", { class: "status" }, state(lookOf(task.status === "timeout" ? "frozen" : task.status))),
      h("th", { scope: "row" },
        h("div", { class: "line" }, title(toTask(task.id), nameOf(task))),
        h("p", { class: "soft" }, dotted(task.id, task.project, ...remarks(task))),
        h("p", { class: "soft excerpt" }, gist(task.status === "completed" ? (task.results ?? "") : (task.error_message ?? "")))),
      h("td", {}, whose(task)), h("td", {}, moment(task.created_at, scene.now)),
      h("td", { class: "actions" }, taskButton(scene, task))))),
});

export const runsPage = listPage({
  section: "runs", noun: "run",
  filters: [
    statuses("in_progress", "timeout", "completed", "failed", "cancelled", "reset_after_timeout"),
    { name: "agent", label: "Agent" }, { name: "project", label: "Project" },
  ],
  items: (scene, /** @type {Run[]} */ runs) => table(
    [["status", "Status"], ["name", "Run"], ["agent", "Agent"], ["time", "Started"], ["remedy", ""]],
    runs.map((run) => row("tr", run.id, "neutral",
      h("td", { class: "status" }, state(lookOf(run.overdue ? "frozen" : run.status.replace("_after_timeout", "")))),
      h("th", { scope: "row" },
        h("div", { class: "line" }, title(toTask(run.id), `${run.project}, loop ${run.loop}`)),
        h("p", { class: "soft" },
          dotted(span(run.elapsed_seconds), run.timeout_seconds && `timeout ${span(run.timeout_seconds)}`,
            run.late_status && `${run.late_status} late`, run.id))),
      h("td", {}, agentLink(run.agent)), h("td", {}, moment(run.started_at, scene.now)),
      h("td", { class: "remedy" }, scene.canAct && run.overdue &&
        actionButton("Reset", () => take(resetRun(run)), { "aria-label": `Reset run ${run.id}` }))))),
});

const commonCodes = [
  "AGENT_DEAD", "AGENT_STUCK", "INSTANCE_STUCK", "RESTARTED", "TURN_STUCK", "TURN_LOOPING", "TURN_ABORTED", "TASK_ORPHAN",
  "TASK_STUCK", "TASK_TIMEOUT", "TASK_EXHAUSTED", "TASK_BOUNCING", "QUEUE_STALLED", "FAILOVER", "COOLDOWN", "OPERATOR",
  "TURN_NUDGED", "TURNS_FAILING", "SPEND_HIGH", "BUDGET_SPENT", "WORK_MISSED",
];

export const eventsPage = listPage({
  section: "events", noun: "event",
  filters: [
    { name: "agent", label: "Agent" }, { name: "task", label: "Task" },
    // Rows say "Turn aborted", and alerts TURN_ABORTED.
    { name: "code", label: "What", hints: commonCodes.map(sentence), read: (typed) => typed.toUpperCase().replace(/\s+/g, "_") },
    {
      name: "since_seconds", label: "In the last",
      choices: [["", "Any time"], ["3600", "Hour"], ["86400", "Day"], ["604800", "Week"]],
    },
  ],
  items: (scene, /** @type {LogEvent[]} */ events) =>
    h("ol", {}, events.map((event) => row("li", String(event.seq), ...eventCells(event, scene)))),
});
