// Open problems, each with a link to its subject and its remedy; and events.

import { toList, toQueue, toSubject } from "./address.js";
import { abortTurn, retire, stop, switchRole, withAgent } from "./agent-actions.js";
import { endHold, mute, mutedTag } from "./alert-actions.js";
import { h } from "./dom.js";
import { firstLine, number, sentence } from "./format.js";
import { toneOf } from "./groups.js";
import { listPanel } from "./panel.js";
import { choose, labelOf, take } from "./sheet.js";
import { choicesFor } from "./task-actions.js";
import { actionButton, age, agentLink, body, icon, link, message, moment, tag, title } from "./widgets.js";

/** @param {string} severity */
const severityMark = (severity) => [icon(toneOf(severity)), h("span", { class: "unseen" }, severity)];

/**
 * Drops the command that a detail ends with, for where the page offers the same or the moment has passed.
 * @param {string} detail
 */
const withoutAdvice = (detail) => detail
  .replace(/^(.*)(?:\. To [a-z ]+|\. If they are really gone|, or if it is gone for good): lubdub [^\n]*$/s, "$1")
  .replace(/\. See `lubdub (?:status|cooldown list)`$/, "");

/** @type {Record<string, string>} */
const taskRemedies = { TASK_EXHAUSTED: "Retry", TASK_STUCK: "Release", TASK_BOUNCING: "Cancel", TASK_TIMEOUT: "Reset" };

/** @type {(problem: Problem, overview: Overview) => Choice | undefined} */
function remedyFor({ code, subject, task: id }, { problem_tasks: tasks, hold_until: holdUntil }) {
  /** @type {(label: string, next: () => unknown) => Choice} */
  const opens = (label, next) => ({ label, hint: "", next });
  const task = tasks.find((each) => each.id === id);
  switch (code) {
    case "AGENT_DEAD":
      return opens("Retire", () => withAgent(subject, ({ name, mode }) => take(retire({ name, mode, state: "dead" }))));
    case "FAILOVER":
    case "NO_STANDBY":
      return opens("Switch the role", () => switchRole(subject));
    case "TURN_STUCK":
    case "TURN_LOOPING":
      return opens("Abort a turn", () => withAgent(subject, chooseTurn));
    case "SPEND_HIGH":
      return stop(subject === "fleet" ? "" : subject);
    case "FLEET_SILENT":
      return holdUntil ? opens("End the hold", () => endHold(holdUntil)) : undefined;
    case "CHECK":
    case "HEALTH_CHECK_FAILED":
      return opens("Mute", () => mute(subject));
    default:
      return task && choicesFor(task).find(({ label }) => label === taskRemedies[code]);
  }
}

/** @param {AgentStory} story */
function chooseTurn({ name, report }) {
  const turns = report?.turns.filter(({ aborted }) => !aborted) ?? [];
  if (turns.length === 1) take(abortTurn(name, turns[0]));
  else choose(`Abort a turn of ${name}`, turns.length > 0 ? "" : "It has none left that has not been told to end.",
    turns.map((turn) => ({ ...abortTurn(name, turn), label: `Turn ${turn.id}`, hint: `${turn.activity}: ${turn.reason}` })));
}

/** @param {Problem} problem */
function placeOf(problem) {
  if (problem.code === "QUEUE_STALLED") return toQueue(problem.subject);
  if (problem.code === "SPEND_HIGH" || problem.code === "BUDGET_SPENT") return toList("spending");
  if (problem.code === "FLEET_DEGRADED") return toList("", { group: "degraded" });
  return toSubject(problem) || toList("events", { code: problem.code });
}

/** @typedef {Problem & {alike?: number}} Row */

/**
 * Folds the third and later problems of one code about tasks into one row, so that they cannot bury the rest.
 * @type {(problems: Problem[]) => Row[]}
 */
function folded(problems) {
  const byCode = Map.groupBy(problems.filter(({ task }) => task), ({ code }) => code);
  return problems.flatMap((problem) => {
    const alike = problem.task ? (byCode.get(problem.code) ?? []) : [];
    if (alike.length <= 3 || alike.indexOf(problem) < 2) return [problem];
    return alike[2] === problem ? [{ ...problem, alike: alike.length - 2 }] : [];
  });
}

/** @type {Record<string, string>} */
const listsOfAlike = {
  TASK_EXHAUSTED: toList("tasks", { status: "failed" }),
  TASK_TIMEOUT: toList("runs", { status: "timeout" }),
  TASK_STUCK: toList("tasks", { status: "in_progress" }),
};

/** @type {(scene: Scene, problems: Problem[], omitted?: number) => Child} */
export const problemsPanel = (scene, problems, omitted = 0) => listPanel(scene, {
  id: "problems", name: "Open problems", items: folded(problems), usual: 5, omitted,
  aside: number(problems.length + omitted), rest: omitted > 0 && link(toList("events"), "All events"),
  keyOf: ({ code, subject, alike }) => `${code} ${alike ? "" : subject}`,
  cells: (problem) => {
    const { code, severity, subject, detail, since, alike } = problem;
    const [tone, mark, label] = [toneOf(severity), severityMark(severity), tag(toneOf(severity), code)];
    const rest = listsOfAlike[code] ?? toList("events", { code });
    if (alike) return [tone, mark, body([title(rest, `${number(alike)} more tasks`), label])];
    const task = scene.overview.problem_tasks.find(({ id }) => id === problem.task);
    const remedy = scene.canAct ? remedyFor(problem, scene.overview) : undefined;
    const isCommand = !remedy && /: lubdub /.test(detail);
    return [
      tone, mark,
      body([title(placeOf(problem), firstLine(task?.description ?? "") || subject), label,
        mutedTag(scene.overview, subject, problem.agent), age(since, scene.now)],
        message(isCommand ? detail : withoutAdvice(detail))),
      remedy && actionButton(labelOf(remedy), () => take(remedy),
        { class: "remedy", "aria-label": `${remedy.label}: ${subject}` }),
    ];
  },
});

/** @type {(event: LogEvent, scene: Scene) => [Tone, ...Child[]]} */
export function eventCells(event, { now, address }) {
  const { at, code, severity, subject, change, detail, agent, task } = event;
  const resolved = change === "resolved";
  const what = sentence(code) + (resolved || change === "changed" ? `, ${change}` : "");
  return [
    resolved ? "ok" : severity === "info" ? "neutral" : toneOf(severity),
    severityMark(resolved ? "ok" : severity),
    body([
      subject === address.name ? h("strong", {}, what) : [title(toSubject(event), subject), h("span", {}, what)],
      task && agent !== address.name && h("span", {}, agentLink(agent)), moment(at, now),
    ], message(withoutAdvice(detail).replace(/\. Restart it$/, ""))),
  ];
}

/**
 * The latest events, oldest first, with a link to all that pass the same filter.
 * @type {(scene: Scene, events: LogEvent[], filter: Query, aside?: string) => Child}
 */
export const timelinePanel = (scene, events, filter, aside) => listPanel(scene, {
  id: "timeline", name: "Timeline", items: events.toReversed(), usual: 6, open: true, aside: aside ?? "the latest",
  none: "No events.", rest: link(toList("events", filter), "All events"),
  keyOf: ({ seq }) => String(seq), cells: (event) => eventCells(event, scene),
});
