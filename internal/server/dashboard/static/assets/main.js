// Joins the feed, the panels and the actions.

import * as actions from "./actions.js";
import { drawAgents } from "./agents.js";
import { setToken } from "./api.js";
import { byId } from "./dom.js";
import { Feed } from "./feed.js";
import { Limits } from "./limits.js";
import { drawProblems, drawQueues, drawRoles, drawTasks, drawTimeline } from "./lists.js";
import { drawSummary } from "./summary.js";
import { verdictOf } from "./verdict.js";

const feed = new Feed(draw);
const filter = { text: "", group: "" };
const limits = new Limits();

function draw() {
  const focused = document.activeElement;
  const panel = focused?.closest(".panel");
  try {
    show(feed.view());
  } catch (error) {
    // A page that cannot be drawn must not go on showing the last one.
    show({ overview: null, failure: new Error(`Reload the page: ${error.message}`) });
    reportError(error);
  }
  if (panel && !focused.isConnected) panel.focus({ preventScroll: true }); // its row is gone; keep the reader's place
}

function show(view) {
  const { overview, failure } = view;
  const verdict = verdictOf(view);
  const live = verdict.trust !== "none";
  const page = { overview, live, canAct: Boolean(overview?.can_write), filter, limits };
  document.body.dataset.trust = verdict.trust;
  byId("fleet").hidden = !overview;
  askForToken(failure?.code === "unauthorized");
  drawSummary(verdict, page);
  if (!overview) return;
  for (const drawPanel of [drawProblems, drawAgents, drawTasks, drawRoles, drawQueues, drawTimeline]) drawPanel(page);
}

function askForToken(needed) {
  const form = byId("sign-in");
  if (form.hidden !== needed) return;
  form.hidden = !needed;
  if (needed) {
    byId("sheet").close();
    byId("token").focus();
  }
}

function useToken(token) {
  setToken(token);
  byId("token").value = "";
  feed.refresh();
}

const viewActions = {
  more: (list) => limits.grow(list),
  group: (name) => (filter.group = filter.group === name ? "" : name),
  signOut: () => useToken(""),
};

document.addEventListener("click", ({ target }) => {
  const { action, subject } = target.closest("[data-action]")?.dataset ?? {};
  if (!action) return;
  (viewActions[action] ?? actions[action])(subject, feed.view().overview);
  draw();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, dialog")) return;
  event.preventDefault();
  byId("filter").focus();
});

document.addEventListener("acted", () => feed.refresh());

byId("filter").addEventListener("input", ({ target }) => {
  filter.text = target.value;
  draw();
});

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(byId("token").value.trim());
});

feed.start();
