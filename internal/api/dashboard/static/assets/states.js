// The picture of an agent's states over the last day and week.

import { h } from "./dom.js";
import { between, clock, sentence, span } from "./format.js";
import { lookOf } from "./groups.js";
import { empty, listPanel, note, panel } from "./panel.js";
import { body, icon, moment } from "./widgets.js";

const hour = 3600e3;
const troubles = ["degraded", "unknown", "stuck", "dead"]; // drawn in this order, so that the worst is on top

/** @param {number} fraction */
const percent = (fraction) => `${(100 * fraction).toFixed(3)}%`;

/**
 * One strip. Trouble is as tall as the strip and never too thin to see; calm is a low band; unwatched time is bare.
 * @type {(name: string, length: number, marks: string[], stretches: Stretch[], now: string) => Element}
 */
function strip(name, length, marks, stretches, now) {
  const start = Date.parse(now) - length;
  const shown = stretches
    .map((each) => ({ ...each, left: Math.max(0, Date.parse(each.from) - start), right: Date.parse(each.to) - start }))
    .filter(({ right }) => right > 0);
  const totals = [...Map.groupBy(shown, ({ state }) => state)]
    .map(([state, all]) => ({ state, total: all.reduce((sum, { left, right }) => sum + right - left, 0) }))
    .sort((a, b) => b.total - a.total);
  const rects = shown
    .filter(({ state }) => state !== "unwatched")
    .sort((a, b) => troubles.indexOf(a.state) - troubles.indexOf(b.state))
    .map(({ state, from, to, left, right }) => {
      const tall = troubles.includes(state);
      return h("rect", {
        x: percent(left / length), width: percent((right - left) / length), y: tall ? "0%" : "65%", height: tall ? "100%" : "35%",
        class: tall && "trouble", "data-tone": lookOf(state).tone, "data-state": state,
      }, h("title", {}, `${state} from ${clock(from, now)}, for ${between(from, to)}`));
    });
  return h("figure", { "data-key": name },
    h("figcaption", {},
      h("strong", {}, name),
      totals.map(({ state, total }) => h("span", { class: "key", "data-tone": lookOf(state).tone, "data-state": state },
        `${state} `, h("span", { class: "figure" }, span(total / 1000))))),
    h("svg", { "aria-hidden": "true" }, rects),
    h("div", { class: "marks soft", "aria-hidden": "true" }, marks.map((mark) => h("span", {}, mark))));
}

/** @type {(scene: Scene, story: AgentStory) => Child} */
export function statePanels(scene, { states, now }) {
  const spells = states.filter(({ state }) => troubles.includes(state)).toReversed();
  return [
    panel("states", "States", note("as the monitor found them"),
      states.length === 0
        ? empty("No monitor has looked at it yet.")
        : [
          strip("Last day", 24 * hour, ["24h", "18h", "12h", "6h", "now"], states, now),
          strip("Last week", 7 * 24 * hour, ["7d", "6d", "5d", "4d", "3d", "2d", "1d", "now"], states, now),
        ]),
    listPanel(scene, {
      id: "spells", name: "Trouble this week", items: spells, usual: 3, keyOf: ({ from }) => from,
      cells: ({ state, from, to }) => [
        lookOf(state).tone, icon(lookOf(state).icon),
        body([h("strong", {}, sentence(state)), h("span", {}, `for ${between(from, to)}${to === now ? " so far" : ""}`),
          moment(from, now)]),
      ],
    }),
  ];
}
