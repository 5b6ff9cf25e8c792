// What every page has: the bar, and the verdict when it is the fleet's page or cannot be trusted.

import { toList } from "./address.js";
import { mute } from "./alert-actions.js";
import { hasToken } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { number, sentence, span } from "./format.js";
import { groups } from "./groups.js";
import { actionButton, button, icon, message, tag } from "./widgets.js";

/** @type {(verdict: Verdict, address: Address, overview: Overview | undefined, signOut: () => void) => void} */
export function drawSummary(verdict, address, overview, signOut) {
  const { tone, headline, detail, trust } = verdict;
  const atFleet = address.section === "";
  patch(byId("announcer"), headline);
  patch(byId("sections"), overview && sections(verdict, address));
  patch(byId("link"), overview && connection(trust, overview));
  patch(byId("tools"), overview && [
    overview.can_write ? actionButton("Mute alerts", () => mute(""), { "data-key": "mute" }) : tag("neutral", "Read-only"),
    hasToken() && button("Sign out", signOut, { "data-key": "out", class: "plain" }),
  ]);
  byId("summary").hidden = !atFleet && trust === "full";
  patch(byId("summary"), !byId("summary").hidden && [
    h("div", { class: "verdict", "data-tone": tone },
      h("span", { class: "emblem" }, icon(verdict.icon)),
      h("div", {}, h("h1", {}, clauses(headline)), h("p", { class: "soft" }, message(detail)))),
    atFleet && trust !== "none" && overview && overview.agents > 0 && tally(overview, address),
  ]);
}

/**
 * A line breaks between clauses, not between a number and its word.
 * @param {string} text
 */
const clauses = (text) => text.split(/(?<=,) /).map((clause, i) => [i > 0 && " ", h("span", {}, clause)]);

/** @type {(verdict: Verdict, address: Address) => Child} */
function sections({ tone, icon: shape, headline }, address) {
  const current = address.section === "agents" ? "" : address.section;
  const troubled = address.section !== "" && (tone === "warning" || tone === "critical");
  return ["", "tasks", "runs", "events", "spending"].map((section) =>
    h("a", { href: toList(section), "aria-current": section === current && "page" }, sentence(section || "fleet"),
      section === "" && troubled && h("span", { "data-tone": tone, role: "img", "aria-label": headline, title: headline },
        icon(shape))));
}

/** @type {Record<Verdict["trust"], [Tone, string]>} */
const connections = { full: ["ok", "Live"], partial: ["warning", "No passes"], none: ["critical", "Not live"] };

/** @type {(trust: Verdict["trust"], overview: Overview) => Child} */
function connection(trust, { store, report, monitor }) {
  const [tone, text] = connections[trust];
  const age = span(report.monitor_age_seconds ?? monitor.last_pass_age_seconds ?? 0);
  return [
    h("span", { "data-tone": tone }, h("span", { class: "dot" }), h("strong", { class: "toned" }, text)),
    trust === "full" && h("span", { class: "pass figure", title: store }, `last pass ${age} ago`),
  ];
}

/** @type {(overview: Overview, address: Address) => Element} */
function tally(overview, { query }) {
  const buttons = groups.map(({ name, tone, rare }) => {
    const [size, chosen] = [overview.groups[name], query.group === name];
    if (rare && size === 0 && !chosen) return null;
    const choose = () => {
      location.hash = toList("", { search: query.search, group: chosen ? "" : name });
      const { top } = byId("agents").getBoundingClientRect();
      if (top > innerHeight / 2) byId("agents").scrollIntoView();
    };
    return button([h("strong", { class: "figure" }, number(size)), sentence(name)], choose,
      { "data-key": name, "data-tone": size > 0 ? tone : "neutral", "aria-pressed": String(chosen) });
  });
  return h("div", { class: "tally", role: "group", "aria-label": "Show only agents that are" }, buttons);
}
