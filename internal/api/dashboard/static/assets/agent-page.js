// One agent: how it is, what it is doing, and what has happened to it.

import { toList, toQueue, toTask } from "./address.js";
import { abortTurn, agentMenu, clearCooldowns } from "./agent-actions.js";
import { gauges, reasonOf, tagsOf } from "./agents.js";
import { mutedTag } from "./alert-actions.js";
import { path } from "./api.js";
import { h } from "./dom.js";
import { between, count, dollars, number, sentence, span, usage, words } from "./format.js";
import { groupOf, lookOf } from "./groups.js";
import { columns, facts, listPanel, panel } from "./panel.js";
import { problemsPanel, timelinePanel } from "./problems.js";
import { labelOf, take } from "./sheet.js";
import { budgetsPanel } from "./spending.js";
import { statePanels } from "./states.js";
import { taskCells } from "./task-rows.js";
import { actionButton, age, agentLink, body, dotted, icon, link, masthead, message, moment, tag, title } from "./widgets.js";

/** @type {Page} */
export const agentPage = {
  title: ({ name }) => name,
  sources: ({ name }) => [path`agents/${name}`, path`spend?since_seconds=3600&agent=${name}`],
  draw(scene) {
    /** @type {AgentStory} */
    const story = scene.replies[0].body;
    const { name, mode, report } = story;
    const look = report ? groupOf(report) : lookOf("retired");
    const health = h("strong", { class: "toned" }, scene.live ? sentence(look.name) : `Was ${look.name}`);
    return [
      masthead(look, name,
        [dotted(health, report ? message(reasonOf(report)) : "it is in no report"), " ", report && tagsOf(report),
          mutedTag(scene.overview, name)],
        scene.canAct && actionButton("Actions", () => agentMenu({ ...report, name, mode }),
          { "aria-label": `Actions for ${name}` })),
      columns([
        problemsPanel(scene, story.problems), report && [openTurns(scene, report), cooldowns(scene, report)],
        listPanel(scene, {
          id: "held", name: "Held tasks", items: story.held_tasks, usual: 5, keyOf: ({ id }) => id,
          cells: (task) => taskCells(scene, task),
        }),
        report && instances(scene, report), statePanels(scene, story), failures(scene, story), endedTurns(scene, story),
      ], [
        standing(scene, story), budgetsPanel(scene, scene.replies[1].body), numbers(story),
        timelinePanel(scene, story.events, { agent: name }),
      ]),
    ];
  },
};

/** @param {string | undefined} task */
const serving = (task) => task && ["for ", link(toTask(task), task)];

/** @param {{host?: string, pid?: number} | undefined} process */
const placeOf = (process) => process?.host && dotted(process.host, process.pid && `pid ${process.pid}`);

/** @param {Turn} turn */
const isWell = ({ activity }) => Number(activity !== "hung" && activity !== "looping");

/** @type {(scene: Scene, agent: Agent) => Child} */
const openTurns = (scene, { name, turns, instances: processes }) => listPanel(scene, {
  id: "turns", name: "Open turns", items: turns.toSorted((a, b) => isWell(a) - isWell(b)), usual: 8,
  keyOf: ({ instance, id }) => `${instance} ${id}`,
  cells: (turn) => {
    const [look, abort] = [lookOf(turn.activity), abortTurn(name, turn)];
    return [
      look.tone, icon(look.icon),
      body([h("strong", {}, turn.reason), tag(look.tone, turn.activity), age(turn.started_at, scene.now)],
        dotted(turn.id, serving(turn.task), placeOf(processes.find(({ id }) => id === turn.instance))),
        turn.aborted && `Told to end: ${turn.aborted}`),
      scene.canAct && !turn.aborted &&
        actionButton(labelOf(abort), () => take(abort), { class: "remedy", "aria-label": `Abort turn ${turn.id}` }),
    ];
  },
});

/** @type {(scene: Scene, story: AgentStory) => Child} */
const endedTurns = (scene, { latest_turns: turns }) => listPanel(scene, {
  id: "ended", name: "Latest turns", items: turns.toReversed(), usual: 5, keyOf: ({ id, ended_at: at }) => `${at} ${id}`,
  cells: ({ id, task, started_at: from, ended_at: to, outcome, error, tools, ...turn }) => [
    lookOf(outcome).tone, icon(lookOf(outcome).icon),
    body([h("strong", {}, outcome === "ok" ? "Ended well" : sentence(outcome)), h("span", {}, `after ${between(from, to)}`),
      moment(to, scene.now)],
      dotted(id, serving(task), usage(turn), tools && `called ${tools}`, placeOf(turn)), error),
  ],
});

/** @type {(scene: Scene, story: AgentStory) => Child} */
const failures = (scene, { latest_failures: failed }) => listPanel(scene, {
  id: "failures", name: "Failed attempts", aside: "the latest", items: failed.toReversed(), usual: 3, open: true,
  keyOf: ({ task, at }) => `${at} ${task}`,
  cells: ({ task, at, error }) => ["critical", icon("critical"), body([title(toTask(task), task), moment(at, scene.now)], error)],
});

/** @type {(scene: Scene, agent: Agent) => Child} */
const instances = (scene, agent) => listPanel(scene, {
  id: "instances", name: "Instances", usual: 5, none: "No process beats for it.", keyOf: ({ id }) => id,
  items: [...agent.instances, ...agent.lost_instances?.toReversed() ?? []]
    .sort((a, b) => Number(a.state === "healthy") - Number(b.state === "healthy")),
  cells: ({ id, host, pid, release, state, reason }) => [
    lookOf(state).tone, icon(lookOf(state).icon),
    body([
      h("strong", {}, dotted(host || "an unknown host", pid > 0 && `pid ${pid}`)), tag(lookOf(state).tone, state),
      release && tag("neutral", release),
    ], dotted(message(reason), id)),
  ],
});

/** @type {(scene: Scene, agent: Agent) => Child} */
const cooldowns = (scene, { name, cooldowns: running = [] }) => listPanel(scene, {
  id: "cooldowns", name: "Cooldowns", items: running, usual: 8, keyOf: ({ model }) => model,
  cells: ({ model, reason, until }) => {
    const clear = clearCooldowns(name, running, model);
    return [
      "info", icon("info"),
      body(h("strong", {}, model || "The agent"), `${words(reason)} · for another ${between(scene.now, until)}`),
      scene.canAct && actionButton(model ? "Clear" : "Clear all", () => take(clear),
        { class: "remedy", "aria-label": clear.label }),
    ];
  },
});

/** @type {(scene: Scene, story: AgentStory) => Child} */
function standing({ overview, now }, { name, mode, role, report, last_exit: exit, last_exit_at: exitAt = now }) {
  const waiting = Object.hasOwn(overview.queues, name) ? overview.queues[name] : 0;
  const muted = overview.mutes.find(({ subject }) => subject === name);
  const serves = overview.roles.filter(({ holder }) => holder === name);
  return panel("standing", "Now", null,
    report && h("div", { class: "gauges" },
      gauges(report).map(([tone, content]) => h("div", { class: "gauge", "data-tone": tone }, content))),
    facts([
      ["Mode", mode],
      ["Its role", role.holder === name ? "its own" : ["served by ", agentLink(role.holder), `, epoch ${role.epoch}`]],
      ["Stands in for", serves.length > 0 && dotted(...serves.map(({ primary }) => agentLink(primary)))],
      ["Its queue", waiting > 0 ? link(toQueue(name), `${count(waiting, "task")} waiting`) : "empty"],
      ["Its work", dotted(link(toList("tasks", { claimed_by: name }), "tasks"), link(toList("runs", { agent: name }), "runs"))],
      ["Alerts", muted && `muted for another ${between(now, muted.until)}`],
      ["Last exit", exit && `${exit}, ${between(exitAt, now)} ago`],
    ]));
}

/** @type {[name: string, key: keyof Stats, isBad?: boolean][]} */
const counted = [
  ["Deaths", "deaths", true], ["Crashes", "crashes", true], ["Restarts as hung", "restarts", true],
  ["Tasks completed", "completed"], ["Attempts failed", "failures", true], ["Attempts timed out", "timeouts", true],
  ["Median attempt", "p50_seconds"], ["Turns", "turns"], ["Turns with an error", "turn_errors", true],
  ["Turns aborted", "aborts", true], ["Tokens", "tokens"], ["Cost", "cost_usd"],
];

/** @param {AgentStory} story */
function numbers({ day, week }) {
  /** @type {(stats: Stats, key: keyof Stats, isBad?: boolean) => Element} */
  const cell = (stats, key, isBad) => h("td", { class: "figure", "data-tone": isBad && stats[key] > 0 && "warning" },
    key === "p50_seconds" ? (stats.runs > 0 ? span(stats[key]) : "–") : (key === "cost_usd" ? dollars : number)(stats[key]));
  const rows = counted.filter(([, key]) => key === "deaths" || key === "completed" || week[key] > 0);
  return panel("numbers", "Counts", null, h("table", { class: "numbers" },
    h("thead", {}, h("tr", {}, ["", "Last day", "Last week"].map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows.map(([name, key, isBad]) =>
      h("tr", { "data-key": key }, h("th", { scope: "row" }, name), cell(day, key, isBad), cell(week, key, isBad))))));
}
