// The boxes that pages are made of.

import { focusedRow, h } from "./dom.js";
import { number } from "./format.js";
import { canGrow, grow, limitOf } from "./limits.js";
import { button } from "./widgets.js";

/** @type {(id: string, name: string, aside: Child, ...content: Child[]) => Element} */
export const panel = (id, name, aside, ...content) =>
  h("section", { id, class: "panel", "aria-label": name, tabindex: -1 }, h("header", {}, h("h2", {}, name), aside), content);

/** @param {Child} text */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @param {Child} text */
export const note = (text) => h("span", { class: "soft aside" }, text);

/** @type {(main: Child, side: Child) => Element} */
export const columns = (main, side) =>
  h("div", { class: "columns" }, h("div", { class: "column" }, main), h("div", { class: "column" }, side));

/** @param {MouseEvent} event */
function openRow({ target }) {
  if (!(target instanceof Element) || target.closest("a, pre") || !getSelection()?.isCollapsed) return;
  target.closest("[data-row]")?.querySelector(/** @type {"a"} */ ("a.title"))?.click();
}

/** @type {(element: "li" | "tr", key: string, tone: Tone, ...cells: Child[]) => Element} */
export const row = (element, key, tone, ...cells) =>
  h(element, { class: element === "li" && "row", "data-row": true, "data-key": key, "data-tone": tone, onclick: openRow }, cells);

/** @type {(heads: [column: string, text: Child][], rows: Child) => Element} */
export const table = (heads, rows) =>
  h("table", {},
    h("thead", {}, h("tr", {}, heads.map(([column, text]) => h("th", { scope: "col", class: `col-${column}` }, text)))),
    h("tbody", {}, rows));

/** @type {[string, Child]} */
export const actionsColumn = ["actions", ""];

/**
 * Names and values, but for those that have none.
 * @param {[string, Child][]} pairs
 */
export const facts = (pairs) => h("dl", {}, pairs.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]));

/**
 * Says how much of a list is shown, offers more while it can, and ends with the way to the rest.
 * @param {{id: string, usual: number, shown: number, atHand: number, total: number, rest?: Child}} list
 */
export function footer({ id, usual, shown, atHand, total, rest }) {
  const more = shown < atHand && canGrow(id, usual) && button("Show more", () => grow(id), { class: "plain" });
  return (shown < total || rest) &&
    h("footer", {}, h("span", {}, shown < total && `${number(shown)} of ${number(total)}`), more, rest);
}

/**
 * A panel of items. The monitor left out `omitted` more, or an unknown number if the list is `open`.
 * With no items it says `none`, or is not there.
 * @template T
 * @param {Scene} scene
 * @param {{
 *   id: string, name: string, items: T[], usual: number, omitted?: number, open?: boolean, aside?: Child,
 *   none?: string, rest?: Child, keyOf: (item: T) => string, cells: (item: T) => [Tone, ...Child[]],
 * }} list
 */
export function listPanel(scene, { id, name, items, usual, omitted = 0, open, aside, none, rest, keyOf, cells }) {
  if (items.length === 0 && !none) return null;
  const focused = focusedRow(id);
  const shown = items.filter((item, index) => index < limitOf(id, usual) || keyOf(item) === focused);
  const total = open ? 0 : items.length + omitted;
  return panel(id, name, aside ? note(aside) : total > 0 && h("span", { class: "soft" }, number(total)),
    shown.length > 0
      ? h("ol", {}, shown.map((item) => row("li", keyOf(item), ...cells(item))))
      : empty(scene.live ? none : "Not known."),
    shown.length > 0 && footer({ id, usual, shown: shown.length, atHand: items.length, total, rest }));
}
