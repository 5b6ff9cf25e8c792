// Small pieces that several panels share.

import { h } from "./dom.js";
import { number } from "./format.js";

export const icon = (name) => h("svg", { class: "icon toned", "aria-hidden": "true" }, h("use", { href: `#icon-${name}` }));

export const tag = (tone, text) => h("span", { class: "tag", "data-tone": tone }, text);

/** A severity that this page does not know counts as critical, as it does in the library. */
export const toneOf = (severity) => (["ok", "info", "warning"].includes(severity) ? severity : "critical");

export function bar(fraction) {
  const width = `${(100 * Math.min(1, fraction)).toFixed(1)}%`;
  return h("svg", { "aria-hidden": "true" }, h("rect", { width, height: "100%", rx: 2 }));
}

/** Shows a message of the monitor's, with the commands in it set as code. */
export function message(text) {
  const quoted = text.replace(/(?<=: )lubdub [^`\n]*$/, "`$&`");
  return quoted.split(/`(lubdub [^`]*)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/** A button that main.js hands to the action of that name. */
export function actionButton(action, subject, label, attributes = {}) {
  return h("button", { type: "button", "data-action": action, "data-subject": subject, ...attributes }, label);
}

export function moreButton(action, subject, what) {
  return actionButton(action, subject, icon("more"), { class: "plain more", "aria-label": `Actions for ${what}`, "aria-haspopup": "dialog" });
}

export const heading = (title, total, aside) =>
  h("header", {}, h("h2", {}, title), total > 0 && h("span", { class: "soft" }, number(total)), aside && h("span", { class: "soft aside" }, aside));

export const empty = (text) => h("p", { class: "empty" }, text);

/** Says how much of a list is left out, and offers more of it if canGrow. */
export function footer(list, shown, total, canGrow, otherwise) {
  if (shown >= total) return null;
  const more = canGrow ? actionButton("more", list, "Show more", { class: "plain" }) : h("span", {}, message(otherwise));
  return h("footer", {}, h("span", {}, `${number(shown)} of ${number(total)}`), more);
}

export const columns = (...heads) =>
  h("thead", {}, h("tr", {}, heads.map(([name, text]) => h("th", { scope: "col", class: `col-${name}` }, text))));

export const actionsColumn = () => ["actions", h("span", { class: "unseen" }, "Actions")];
