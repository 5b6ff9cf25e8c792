// Joins the address, the feeds and the pages.

import { here, toList } from "./address.js";
import { agentPage } from "./agent-page.js";
import { agentsWanted } from "./agents.js";
import { asFailure, query } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { Feed } from "./feed.js";
import { fleetPage } from "./fleet-page.js";
import { eventsPage, runsPage, tasksPage } from "./list-pages.js";
import { sheet } from "./sheet.js";
import { askForToken, useToken } from "./sign-in.js";
import { spendingPage } from "./spending.js";
import { drawSummary } from "./summary.js";
import { taskPage } from "./task-page.js";
import { verdictOf } from "./verdict.js";
import { link, masthead, message } from "./widgets.js";

/** By section, with a slash if a name follows. */
const pages = new Map(Object.entries({
  "": fleetPage, "agents/": agentPage, tasks: tasksPage, "tasks/": taskPage, runs: runsPage, "runs/": taskPage,
  events: eventsPage, spending: spendingPage,
}));

let address = here();
const pageOf = () => pages.get(address.section + (address.name && "/"));

// The overview tells every page how far to trust the monitor. The other feed has what only this page needs.
const fleetFeed = new Feed(1000, () => [`overview${query(agentsWanted(address))}`], draw);
const pageFeed = new Feed(2000, sources, draw);
let asked = "";

/** @returns {Overview | undefined} */
const overviewNow = () => fleetFeed.view().replies[0]?.body;

function sources() {
  return pageOf()?.sources(address, overviewNow()) ?? [];
}

function draw() {
  if (asked !== sources().join()) {
    asked = sources().join();
    pageFeed.restart();
  }
  const focused = document.activeElement;
  const panel = focused?.closest(".panel");
  try {
    show(overviewNow());
  } catch (error) {
    // A page that cannot be drawn must not go on showing the last one.
    document.body.dataset.trust = "none";
    drawSummary(verdictOf(undefined, asFailure(error), 0), address, undefined, signOut);
    patch(byId("page"));
    reportError(error);
  }
  // What had the focus is gone. Keep the reader's place.
  if (focused && !focused.isConnected) byId(panel?.isConnected ? panel.id : "page").focus({ preventScroll: true });
}

/** @param {Overview | undefined} overview */
function show(overview) {
  const [fleet, own, page] = [fleetFeed.view(), pageFeed.view(), pageOf()];
  const refused = [fleet.failure, own.failure].find((failure) => failure?.code === "not_found" || failure?.code === "invalid");
  const doubted = [fleet, own].find(({ failure }) => failure && failure !== refused) ?? fleet;
  const verdict = verdictOf(overview, doubted.failure === refused ? null : doubted.failure, doubted.age);
  const { trust, tone, headline } = verdict;
  document.body.dataset.trust = trust;
  // A tab in the background may be frozen, so its title never says that all is well.
  document.title = [page?.title(address), tone !== "ok" && tone !== "neutral" && headline, "lubdub"].filter(Boolean).join(" · ");
  askForToken(fleet.failure?.code === "unauthorized", Boolean(overview ?? fleet.failure));
  drawSummary(verdict, address, overview, signOut);

  const ready = page && overview && (page.eager || own.replies.length > 0);
  const now = own.replies[0]?.body.now ?? overview?.report.checked_at;
  const trouble = page ? refused?.message : "There is no page at this address.";
  patch(byId("page"), h("div", { class: "column", "data-key": `${address.section}/${address.name}` },
    trouble && masthead({ tone: "neutral", icon: "unknown" }, "Nothing to show",
      [message(trouble), "\n", link(toList(""), "Go to the fleet")]),
    ready && page.draw({ address, overview, replies: own.replies, now, live: trust !== "none", canAct: overview.can_write }),
    overview && !ready && !trouble && trust !== "none" && h("p", { class: "soft" }, "Loading…")));
  fillFilters();
}

/** @type {WeakMap<Element, Address>} The address from which each filter was last filled in. */
const filled = new WeakMap();

function fillFilters() {
  for (const control of byId("page").querySelectorAll(/** @type {"input"} */ ("input[name], select[name]"))) {
    const value = address.query[control.name] ?? "";
    if (filled.get(control) !== address && control.value !== value) control.value = value;
    filled.set(control, address);
  }
}

const signOut = () => useToken("");

function refresh() {
  fleetFeed.refresh();
  pageFeed.refresh();
  draw();
}

window.addEventListener("hashchange", () => {
  const before = address;
  address = here();
  sheet.close();
  refresh();
  if (before.section !== address.section || before.name !== address.name || before.query.cursor !== address.query.cursor) {
    byId("page").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
});

document.addEventListener("changed", refresh);
document.addEventListener("token", () => [fleetFeed, pageFeed].forEach((feed) => feed.restart()));

document.addEventListener("keydown", (event) => {
  const filter = byId("page").querySelector("input");
  if (event.key !== "/" || !filter || (event.target instanceof Element && event.target.closest("input, select, dialog"))) return;
  event.preventDefault();
  filter.focus();
});

// The fleet's filter acts on each key, and so leaves no trail for the Back button.
byId("page").addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.id !== "filter") return;
  history.replaceState(null, "", toList("", { group: address.query.group, search: target.value }));
  address = here();
  refresh();
});

for (const type of ["change", "submit"]) {
  byId("page").addEventListener(type, (event) => {
    const form = event.target instanceof Element && event.target.closest("form");
    if (!form) return;
    event.preventDefault();
    // A field that has been typed in also reports a change when it is taken away, which is after the address has moved on.
    if (type === "change" && filled.get(/** @type {Element} */ (event.target)) !== address) return;
    const filters = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = toList(address.section, Object.fromEntries(filters));
  });
}

fleetFeed.start();
pageFeed.start();
