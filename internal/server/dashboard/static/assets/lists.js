// The panels that are plain lists: problems, tasks, roles, queues and the timeline.

import { bounded, byId, h, patch } from "./dom.js";
import { between, clock, count, number, otherDay, sentence } from "./format.js";
import { bar, empty, footer, heading, icon, message, moreButton, tag, toneOf } from "./widgets.js";

/** Draws a panel of items, of which the monitor left out `omitted` and `command` lists all. With no items it says `none`, or hides. */
function drawList(id, page, { title, items, omitted = 0, counted = true, aside, none, command, keyOf, row }) {
  const panel = byId(id);
  panel.hidden = items.length === 0 && !none;
  const shown = bounded(items, page.limits.of(id), panel, keyOf);
  const total = items.length + omitted;
  const rows = shown.map((item) => {
    const [tone, ...cells] = row(item);
    return h("li", { class: "row", "data-row": true, "data-key": keyOf(item), "data-tone": tone }, cells);
  });
  patch(panel,
    heading(title, counted ? total : 0, aside),
    rows.length > 0 ? h("ol", {}, rows) : empty(page.live ? none : "Not known."),
    footer(id, shown.length, total, shown.length < items.length && page.limits.canGrow(id), `See \`lubdub ${command}\``));
}

const body = (line, detail) =>
  h("div", { class: "body" }, h("div", { class: "line" }, line), detail && h("p", { class: "soft clamp", title: detail }, message(detail)));

const age = (stamp, page) =>
  stamp && h("time", { class: "soft figure", datetime: stamp, title: new Date(stamp).toLocaleString() }, between(stamp, page.overview.report.checked_at));

const severityMark = (severity) => [icon(toneOf(severity)), h("span", { class: "unseen" }, severity)];

export function drawProblems(page) {
  const { report, omitted } = page.overview;
  drawList("problems", page, {
    title: "Open problems", items: report.problems, omitted: omitted.problems, command: "status",
    keyOf: ({ code, subject }) => `${code} ${subject}`,
    row: ({ code, severity, subject, detail, since }) => [
      toneOf(severity), severityMark(severity), body([h("strong", {}, subject), tag(toneOf(severity), code)], detail), age(since, page),
    ],
  });
}

export function drawTasks(page) {
  const { held_tasks: held, failed_tasks: failed, pending_tasks: pending, omitted } = page.overview;
  const row = (label, note, stamp) => (task) => [
    "neutral",
    body([h("span", {}, task.description || task.id), label(task)],
      [task.id, note(task), task.attempts > 0 && `${count(task.attempts, "attempt")} used`].filter(Boolean).join(" · ")),
    age(task[stamp], page),
    page.canAct && moreButton("task", task.id, `task ${task.id}`),
  ];
  const keyOf = (task) => task.id;
  drawList("held", page, {
    title: "Held tasks", items: held, omitted: omitted.held_tasks, none: "No agent holds a task.", command: "task list --status in_progress", keyOf,
    row: row((task) => tag("neutral", task.claimed_by ?? "no owner"), (task) => task.step && `step: ${task.step}`, "claimed_at"),
  });
  drawList("failed", page, {
    title: "Failed tasks", items: failed, counted: false, aside: "the latest", command: "task list --status failed", keyOf,
    row: row(() => tag("critical", "failed"), (task) => task.error_message, "completed_at"),
  });
  drawList("next", page, {
    title: "Next in line", items: pending, counted: false, aside: "the head of each queue", command: "task list --status pending", keyOf,
    row: row((task) => tag("neutral", `for ${task.assigned_to ?? "anyone"}`), (task) => task.priority !== "normal" && task.priority, "created_at"),
  });
}

export function drawRoles(page) {
  drawList("roles", page, {
    title: "Roles", items: page.overview.roles, counted: false, none: "Every agent holds its own role.", command: "status",
    aside: page.overview.roles.length > 0 && `${number(page.overview.roles.length)} moved`,
    keyOf: (role) => role.primary,
    row: ({ primary, holder, manual, reason, epoch, since }) => [
      "neutral",
      body([h("strong", {}, primary), icon("arrow"), h("span", { class: "unseen" }, "is served by"), h("strong", {}, holder), manual && tag("neutral", "by hand")],
        [`epoch ${epoch}`, reason].filter(Boolean).join(" · ")),
      age(since, page),
      page.canAct && moreButton("role", primary, `the role of ${primary}`),
    ],
  });
}

export function drawQueues(page) {
  const queues = Object.entries(page.overview.queues).sort(([, a], [, b]) => b - a);
  drawList("queues", page, {
    title: "Queues", items: queues, omitted: page.overview.omitted.queues, counted: false, aside: queues.length > 0 && "tasks waiting",
    none: "No task is waiting.", command: "task list",
    keyOf: ([name]) => name,
    row: ([name, depth]) => [
      "neutral",
      body([name, name === "any" && h("span", { class: "soft" }, "the shared pool")]),
      bar(Math.max(0.03, depth / Math.max(10, queues[0][1]))),
      h("span", { class: "figure" }, number(depth)),
    ],
  });
}

export function drawTimeline(page) {
  const { events, report } = page.overview;
  drawList("timeline", page, {
    title: "Timeline", items: events.toReversed(), counted: false, none: "Nothing has happened yet.", command: "events",
    keyOf: (event) => String(event.seq),
    row: ({ at, code, severity, subject, change, detail }) => {
      const resolved = change === "resolved";
      const what = sentence(code) + (resolved || change === "changed" ? `, ${change}` : "");
      const time = h("time", { class: "soft", datetime: at }, `${otherDay(at, report.checked_at)} ${clock(at)}`);
      return [
        resolved ? "ok" : severity === "info" ? "neutral" : toneOf(severity),
        severityMark(resolved ? "ok" : severity),
        body([h("strong", {}, subject), h("span", {}, what), time], detail),
      ];
    },
  });
}
