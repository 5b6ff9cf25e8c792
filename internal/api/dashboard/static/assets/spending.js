// What the fleet has spent, by hour and agent, and how full its budgets are.

import { toAgent, toList, toTask } from "./address.js";
import { menuOf, stopAllButton } from "./agent-actions.js";
import { query } from "./api.js";
import { h } from "./dom.js";
import { between, clock, count, dollars, number, usage } from "./format.js";
import { columns, empty, listPanel, note, panel } from "./panel.js";
import { bar, body, dotted, link, masthead, moreButton, title } from "./widgets.js";

const day = 86400;
/** @type {[name: string, seconds: number][]} */
const periods = [["day", day], ["week", 7 * day], ["month", 30 * day]];

/** @param {Address} address */
const periodOf = (address) => periods.find(([name]) => name === address.query.last) ?? periods[0];

/** @type {Page} */
export const spendingPage = {
  title: () => "Spending",
  sources: (address) => [`spend${query({ since_seconds: periodOf(address)[1] })}`],
  draw(scene) {
    /** @type {Spending} */
    const spending = scene.replies[0].body;
    const [period] = periodOf(scene.address);
    return [
      masthead({ tone: "neutral", icon: "info" }, `${dollars(spending.cost_usd)} in the last ${period}`,
        dotted(count(spending.tokens, "token"), unpriced(spending),
          ...periods.map(([name]) => name !== period && link(toList("spending", { last: name }), `last ${name}`))),
        scene.canAct && stopAllButton()),
      columns([plot(spending), agents(scene, spending)],
        budgetsPanel(scene, spending, "There is none for an hour, a day or a month. The fleet file sets them.")),
    ];
  },
};

/** @param {Cost} cost */
const unpriced = ({ unpriced_tokens: tokens }) => tokens && `${number(tokens)} of them have no price`;

/** @param {number} fraction */
const percent = (fraction) => `${(100 * fraction).toFixed(3)}%`;

/**
 * A bar for each step, with a part for each of the dearest agents. It is of tokens if nothing has a price.
 * @param {Spending} spending
 */
function plot({ series, from, to, step_seconds: seconds, cost_usd: total, agents: all }) {
  const step = seconds === day ? "day" : "hour";
  if (series.length === 0) return panel("plot", `By ${step}`, null, empty("No model call has been reported."));
  /** @param {Cost} cost */
  const sizeOf = (cost) => (total > 0 ? cost.cost_usd : cost.tokens);
  const names = [...all.map(({ agent }) => agent), ""].filter((name) => series.some(({ agent }) => agent === name));
  /** @param {string} name */
  const colour = (name) => (name ? names.indexOf(name) : "others");
  const start = Math.min(Date.parse(from), Date.parse(series[0].at));
  const steps = Math.floor((Date.parse(to) - start) / 1000 / seconds) + 1;
  const bars = [...Map.groupBy(series, ({ at }) => at).values()];
  const top = Math.max(...bars.map((parts) => parts.reduce((sum, part) => sum + sizeOf(part), 0)));
  const rects = bars.map((parts) => {
    let below = 0;
    return parts.toSorted((a, b) => names.indexOf(a.agent) - names.indexOf(b.agent)).map((part) => {
      below += sizeOf(part);
      return h("rect", {
        x: percent(((Date.parse(part.at) - start) / 1000 / seconds + 0.1) / steps), width: percent(0.8 / steps),
        y: percent(1 - below / top), height: percent(sizeOf(part) / top), "data-series": colour(part.agent),
      }, h("title", {}, `${part.agent || "the others"}, from ${clock(part.at, to)}: ${usage(part)}`));
    });
  });
  return panel("plot", `By ${step}`, note(`the dearest: ${total > 0 ? dollars(top) : count(top, "token")}`),
    h("figure", {},
      h("figcaption", {}, names.map((name) => h("span", { class: "key", "data-series": colour(name) }, name || "the others"))),
      h("svg", { "aria-hidden": "true" }, rects),
      h("div", { class: "marks soft" }, h("span", {}, clock(new Date(start).toISOString(), to)), h("span", {}, "now"))));
}

/** @type {(scene: Scene, spending: Spending) => Child} */
const agents = (scene, spending) => listPanel(scene, {
  id: "spenders", name: "Agents", aside: "dearest first", items: spending.agents, usual: 10, keyOf: ({ agent }) => agent,
  cells: (each) => [
    "neutral",
    body([title(toAgent(each.agent), each.agent), h("span", { class: "figure" }, usage(each))],
      dotted(count(each.turns, "turn"), each.aborts > 0 && `${number(each.aborts)} aborted`,
        ...each.models.map(({ model, unpriced_tokens: tokens, cost_usd: usd }) =>
          `${model || "no named model"} ${tokens ? "unpriced" : dollars(usd)}`)),
      dotted(...each.tasks.map((task) => [link(toTask(task.task), task.task), ` ${usage(task)}`]))),
    scene.canAct && moreButton(each.agent, () => menuOf(each.agent)),
  ],
});

/** @type {(scene: Scene, spending: Spending, none?: string) => Child} */
export const budgetsPanel = (scene, { budgets, to: now }, none) => listPanel(scene, {
  id: "budgets", name: "Budgets", items: budgets, usual: 8, none, keyOf: ({ agent, period, unit }) => `${period} ${unit} ${agent}`,
  cells: ({ agent, period, unit, limit, spent, fill, until }) => [
    fill >= 1 ? "critical" : fill >= 0.8 ? "warning" : "ok",
    body([agent ? title(toAgent(agent), agent) : h("strong", {}, "The fleet"), period === "day" ? "today" : `this ${period}`],
      dotted(unit === "usd" ? `${dollars(spent)} of ${dollars(limit)}` : `${number(spent)} of ${count(limit, "token")}`,
        `starts again in ${between(now, until)}`)),
    bar(fill), h("span", { class: "figure" }, `${Math.floor(100 * fill)}%`),
  ],
});
