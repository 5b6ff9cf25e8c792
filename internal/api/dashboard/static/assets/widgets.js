// Small pieces that several pages share.

import { toAgent } from "./address.js";
import { h } from "./dom.js";
import { between, clock, sentence } from "./format.js";

/** @param {string} name */
export const icon = (name) => h("svg", { class: "icon toned", "aria-hidden": "true" }, h("use", { href: `#icon-${name}` }));

/** @type {(tone: Tone, text: string) => Element} */
export const tag = (tone, text) => h("span", { class: "tag", "data-tone": tone }, text);

/** @param {import("./groups.js").Look} look */
export const state = (look) => h("span", { class: "state toned", "data-tone": look.tone }, icon(look.icon), sentence(look.name));

/** @param {number} fraction */
export function bar(fraction) {
  const width = `${(100 * Math.min(1, fraction)).toFixed(1)}%`;
  return h("svg", { "aria-hidden": "true" }, h("rect", { width, height: "100%", rx: 2 }));
}

/**
 * Shows a message of the monitor's, with what it has in backticks, and a command at its end, set as code.
 * @param {string} text
 */
export function message(text) {
  const quoted = text.replace(/(?<=: )lubdub [^`\n]*$/, "`$&`");
  return quoted.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/** @type {(href: string | undefined, ...text: Child[]) => Element} */
export const link = (href, ...text) => h(href ? "a" : "span", { href: href || undefined }, text);

/** @param {string | undefined} name */
export const agentLink = (name) => name && link(toAgent(name), name);

/**
 * The name of a row. A click anywhere on the row follows it.
 * @type {(href: string | undefined, text: Child) => Element}
 */
export const title = (href, text) => h(href ? "a" : "strong", { href: href || undefined, class: "title" }, text);

/** @type {(label: Child, onclick: (event: MouseEvent) => unknown, attributes?: Attributes) => Element} */
export const button = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, label);

/**
 * A button that changes the fleet, or opens a dialog that does. Only a scene that `canAct` has any.
 * @type {(label: Child, onclick: () => unknown, attributes?: Attributes) => Element}
 */
export const actionButton = (label, onclick, attributes = {}) =>
  button(label, (event) => event.detail < 2 && onclick(), { "data-acts": true, ...attributes });

/** @type {(what: string, onclick: () => unknown) => Element} */
export const moreButton = (what, onclick) =>
  actionButton(icon("more"), onclick, { class: "plain more", "aria-label": `Actions for ${what}`, "aria-haspopup": "dialog" });

/** @type {(stamp: string, text: string) => Element} */
const time = (stamp, text) => h("time", { class: "soft", datetime: stamp, title: new Date(stamp).toLocaleString() }, text);

/** @type {(stamp: string | undefined, now: string) => Child} */
export const age = (stamp, now) => stamp && time(stamp, between(stamp, now));

/** @type {(stamp: string | undefined, now: string) => Child} */
export const moment = (stamp, now) => stamp && time(stamp, clock(stamp, now));

/**
 * Puts a dot between those of the parts that are given.
 * @param {...Child} parts
 */
export const dotted = (...parts) => parts.filter(Boolean).map((part, i) => [i > 0 && " · ", part]);

/** @type {(line: Child, ...details: Child[]) => Element} */
export const body = (line, ...details) =>
  h("div", { class: "body" },
    h("div", { class: "line" }, line),
    details.filter((detail) => (Array.isArray(detail) ? detail.length > 0 : detail)).map((detail) =>
      h("p", { class: "soft" }, detail)));

/**
 * A user's text, whole and as it was written. It takes the focus, so that the keyboard can scroll it.
 * @type {(label: string, text: string) => Element}
 */
export const verbatim = (label, text) => h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);

/**
 * The top of a page about one thing.
 * @param {{tone: Tone, icon: string}} look
 * @param {string} name
 * @param {Child} detail
 * @param {Child} [buttons]
 */
export const masthead = (look, name, detail, buttons) =>
  h("header", { class: "summary" },
    h("div", { class: "verdict", "data-tone": look.tone },
      h("span", { class: "emblem" }, icon(look.icon)),
      h("div", {}, h("h1", {}, name), h("p", { class: "soft" }, detail))),
    buttons && h("div", { class: "tools" }, buttons));
