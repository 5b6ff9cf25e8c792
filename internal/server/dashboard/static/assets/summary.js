// The top of the page: the connection, the verdict, the counts and the notices.

import { hasToken } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { between, number, sentence, span } from "./format.js";
import { groups } from "./groups.js";
import { actionButton, icon, message, tag } from "./widgets.js";

const noticeLimit = 5;

export function drawSummary(verdict, page) {
  const { tone, headline, detail, trust } = verdict;
  const live = trust !== "none";
  // A tab in the background may be frozen, so its title never says that all is well.
  document.title = tone === "ok" || tone === "neutral" ? "lubdub" : `${headline} · lubdub`;
  patch(byId("announcer"), headline);
  patch(byId("link"), link(trust, page.overview));
  patch(byId("tools"), tools(page));
  patch(
    byId("summary"),
    h("div", { class: "verdict", "data-tone": tone },
      h("span", { class: "emblem" }, icon(verdict.icon)),
      h("div", {}, h("h1", {}, clauses(headline)), h("p", { class: "soft" }, message(detail)))),
    live && page.overview.report.agents.length > 0 && tally(page),
  );
  patch(byId("notices"), live && notices(page));
}

// A line breaks between clauses, not between a number and its word.
const clauses = (text) => text.split(/(?<=,) /).map((clause, i) => [i > 0 && " ", h("span", {}, clause)]);

function link(trust, overview) {
  const [tone, text] = { full: ["ok", "Live"], partial: ["warning", "No passes"], none: ["critical", "Not live"] }[trust];
  if (!overview) return null;
  return [
    h("span", { "data-tone": tone }, h("span", { class: "dot" }), h("strong", { class: "toned" }, text)),
    trust === "full" && h("span", { class: "pass figure", title: overview.store }, `last pass ${span(overview.report.monitor_age_seconds ?? overview.monitor.last_pass_age_seconds)} ago`),
  ];
}

function tools({ overview, canAct }) {
  return [
    overview && !canAct && tag("neutral", "Read-only"),
    canAct && actionButton("mute", "", "Mute alerts", { "data-key": "mute", "aria-haspopup": "dialog" }),
    overview && hasToken() && actionButton("signOut", "", "Sign out", { "data-key": "out", class: "plain" }),
  ];
}

function tally({ overview, filter }) {
  const buttons = groups.map((group) => {
    const size = overview.report.agents.filter(group.has).length;
    const chosen = filter.group === group.name;
    if (group.rare && size === 0 && !chosen) return null;
    const label = [h("strong", { class: "figure" }, number(size)), sentence(group.name)];
    return actionButton("group", group.name, label, { "data-key": group.name, "data-tone": size > 0 ? group.tone : "neutral", "aria-pressed": String(chosen) });
  });
  return h("div", { class: "tally", role: "group", "aria-label": "Show only agents that are" }, buttons);
}

function notices({ overview: { report, mutes, hold_until: holdUntil }, canAct }) {
  const notice = (key, tone, text, button) =>
    h("div", { class: "notice", "data-key": key, "data-tone": tone }, icon("paused"), h("p", {}, text), canAct && button);
  const listed = mutes.toSorted((a, b) => a.subject.localeCompare(b.subject)).slice(0, noticeLimit);
  return [
    holdUntil &&
      notice("hold", "critical", [h("strong", {}, "Recovery is on hold"), ` for another ${between(report.checked_at, holdUntil)}. Most of the fleet went silent at once, which points to the network.`],
        actionButton("endHold", "", "End the hold", { "aria-haspopup": "dialog" })),
    listed.map(({ subject, until }) =>
      notice(`mute ${subject}`, "neutral", [h("strong", {}, subject ? `Alerts about ${subject} are muted` : "All alerts are muted"), ` for another ${between(report.checked_at, until)}. Recovery goes on.`],
        actionButton("unmute", subject, "Unmute"))),
    mutes.length > listed.length && notice("more", "neutral", `Mutes not listed: ${number(mutes.length - listed.length)}.`),
  ];
}
