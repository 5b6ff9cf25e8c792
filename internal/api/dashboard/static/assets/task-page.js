// One task or direct run: its whole text, its result, and each attempt at it.

import { toList } from "./address.js";
import { path, query } from "./api.js";
import { h } from "./dom.js";
import { between, dollars, sentence, span, usage } from "./format.js";
import { lookOf } from "./groups.js";
import { columns, facts, listPanel, panel } from "./panel.js";
import { problemsPanel, timelinePanel } from "./problems.js";
import { labelOf, take } from "./sheet.js";
import { choicesFor, resetRun } from "./task-actions.js";
import { assignee, nameOf, whose } from "./task-rows.js";
import { actionButton, agentLink, dotted, icon, link, masthead, moment, verbatim } from "./widgets.js";

/** @type {Page} */
export const taskPage = {
  title: ({ name }) => `Task ${name}`,
  sources: ({ name }) => [path`tasks/${name}/story`, `events${query({ task: name, limit: 20 })}`],
  draw(scene) {
    /** @type {TaskStory} */
    const story = scene.replies[0].body;
    const { task, run } = story;
    const look = lookOf(run?.overdue ? "frozen" : task.status);
    const choices = run?.overdue ? [resetRun(run)] : choicesFor(task);
    const lastError = task.history?.findLast(({ outcome }) => outcome !== "returned")?.error;
    return [
      masthead(look, nameOf(task), dotted(h("strong", { class: "toned" }, sentence(look.name)), task.id, whose(task)),
        scene.canAct && choices.map((choice) =>
          actionButton(labelOf(choice), () => take(choice),
            { "data-key": choice.label, class: !choice.destructive && "primary" }))),
      columns([
        task.status !== "failed" && problemsPanel(scene,
          scene.overview.report.problems.filter((problem) => problem.task === task.id)),
        text("result", "Result", task.results),
        attempts(scene, story),
        task.error_message !== lastError && text("error", "Last error", task.error_message),
        text("text", "Text", task.description),
        text("checkpoint", "Checkpoint", task.checkpoint),
      ], [details(story), timelinePanel(scene, scene.replies[1].body, { task: task.id })]),
    ];
  },
};

/** @type {(id: string, name: string, content: string | undefined) => Child} */
const text = (id, name, content) => content && panel(id, name, null, verbatim(name, content));

/** @type {Record<string, string>} */
const outcomes = {
  success: "Completed", error: "Failed", crash: "Crashed", hang: "Hung", timeout: "Timed out", returned: "Handed back",
};

/** @type {(scene: Scene, story: TaskStory) => Child} */
const attempts = (scene, { task: { history = [], omitted_attempts: omitted }, running, doing, now }) => listPanel(scene, {
  omitted, rest: omitted && "The first failure and the latest are kept.",
  id: "attempts", name: "Attempts", items: running ? [...history, running] : history, usual: 40, none: "Nobody has tried it yet.",
  keyOf: ({ agent, started_at: at }) => `${at} ${agent}`,
  cells: ({ agent, host, instance, started_at: from, ended_at: to, outcome, error, step, output, ...used }) => {
    const look = lookOf(outcome ?? "in_progress");
    /** @type {(label: string, content: string | undefined) => Child} */
    const trace = (label, content) => content && [h("h3", {}, label), verbatim(`${label} of ${agent}`, content)];
    return [
      look.tone, icon(look.icon),
      h("div", { class: "body" },
        h("div", { class: "line" },
          h("strong", {}, outcome ? (outcomes[outcome] ?? outcome) : "Running"),
          h("span", {}, `${to ? "after" : "for"} ${between(from, to ?? now)}`), moment(from, now)),
        h("p", { class: "soft" }, dotted([agentLink(agent), host && ` on ${host}`], instance && `instance ${instance}`,
          step && `step: ${step}`, usage(used), !outcome && doing)),
        trace(outcome === "returned" ? "Why" : "Error", error), trace("The end of its output", output)),
    ];
  },
});

/** @param {TaskStory} story */
function details({ task, run, now }) {
  const timeout = run?.timeout_seconds ?? task.timeout_seconds;
  return panel("details", "Details", null, facts([
    ["Project", task.project && link(toList(run ? "runs" : "tasks", { project: task.project }), task.project)],
    ["Loop", run && String(run.loop)],
    ["For", !run && assignee(task)],
    ["Delegated by", task.delegated_by],
    ["Type", task.type],
    ["Priority", task.priority],
    ["Timeout", timeout && span(timeout)],
    ["Created", moment(task.created_at, now)],
    ["Not before", moment(task.not_before, now)],
    ["Ended", moment(task.completed_at, now)],
    ["After its timeout", run?.late_status && `It reported that it had ${run.late_status}.`],
    ["Attempts used", !run && String(task.attempts)],
    ["Cost", task.cost_usd && dollars(task.cost_usd)],
    ["Token", String(task.token)],
  ]));
}
