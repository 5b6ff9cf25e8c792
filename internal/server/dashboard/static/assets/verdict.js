// The one sentence at the top of the page.

import { hasToken } from "./api.js";
import { count, number, span } from "./format.js";
import { groups } from "./groups.js";
import { toneOf } from "./widgets.js";

/**
 * Returns the headline, its tone and detail, and the trust in the page: "full",
 * "partial" if the data is fresh but no pass acts on it, or "none".
 */
export function verdictOf({ overview, failure, age }) {
  if (failure) return { trust: "none", icon: "unknown", ...lost(failure, overview && age) };
  if (!overview) return { trust: "none", tone: "neutral", icon: "unknown", headline: "Connecting to the monitor…", detail: "" };

  const found = judge(overview);
  const trouble = troubleWithPasses(overview);
  if (!trouble) return { trust: "full", ...found };
  const tone = found.tone === "critical" ? "critical" : trouble.tone;
  return { trust: "partial", tone, icon: tone, headline: trouble.headline, detail: `${found.headline}. ${trouble.detail}` };
}

function troubleWithPasses({ report, monitor }) {
  const cause = monitor.error ? `\nThis monitor says: ${monitor.error}` : "";
  // The report of a fleet with no agents knows nothing of passes.
  if (report.monitor_running || report.agents.length === 0) {
    // Another monitor may be doing the work, or this one may be recording passes that then fail.
    return !monitor.ok && { tone: "warning", headline: "This monitor's passes are not succeeding", detail: `Recovery may be delayed.${cause}` };
  }
  const age = report.monitor_age_seconds;
  return {
    tone: "critical",
    headline: age === null ? "No pass has run yet" : `The monitor's passes stopped ${span(age)} ago`,
    detail: `No task is released and no role moves until a pass runs.${cause}`,
  };
}

function lost({ code, message }, age) {
  if (code === "unauthorized") {
    return hasToken()
      ? { tone: "warning", headline: "The token was refused", detail: "Check it, and enter it again." }
      : { tone: "neutral", headline: "This monitor needs a token", detail: "It is the value of LUBDUB_TOKEN where the monitor runs." };
  }
  const headlines = {
    no_answer: "The monitor is not answering",
    unavailable: "The monitor cannot reach the store",
    misconfigured: "The monitor cannot use the store",
  };
  const shown = age === null ? "" : ` What is below is ${span(age)} old.`;
  return { tone: "critical", headline: headlines[code] ?? "The fleet cannot be shown", detail: `The fleet's state is unknown.${shown}\n${message}` };
}

function judge({ report, queues, held_tasks: held, omitted }) {
  const { agents, problems } = report;
  if (agents.length === 0) {
    return { tone: "neutral", icon: "unknown", headline: "No agents yet", detail: "Start heartbeat-writer, or declare agents with `lubdub apply`." };
  }
  const sizes = Object.fromEntries(groups.map((group) => [group.name, agents.filter(group.has).length]));
  const troubles = Object.entries(sizes).filter(([name, size]) => size > 0 && name !== "healthy" && name !== "paused");
  const open = problems.length + omitted.problems;
  const waiting = Object.values(queues).reduce((sum, depth) => sum + depth, 0);
  const detail = [
    count(agents.length, "agent"),
    open > 0 ? count(open, "open problem") : "no open problems",
    `${count(held.length + omitted.held_tasks, "task")} in progress`,
    `${number(waiting)} waiting`,
  ].join(" · ");

  // The check leaves single tasks' problems out of its status, but a person should not see green above one.
  const tones = [report.status, ...problems.map((problem) => problem.severity)].map(toneOf);
  const tone = ["critical", "warning"].find((grave) => tones.includes(grave)) ?? (troubles.length > 0 ? "info" : "ok");
  const say = (headline) => ({ tone, icon: tone, headline, detail });
  if (troubles.length > 0) return say(troubles.map(([name, size], i) => `${i === 0 ? count(size, "agent") : number(size)} ${name}`).join(", "));
  if (tone !== "ok") return say(`${count(open, "open problem")} to look at`);
  if (sizes.healthy === 0) return { ...say("Every agent is paused"), tone: "neutral", icon: "paused" };
  return say(sizes.paused > 0 ? `${count(sizes.healthy, "agent")} healthy, ${number(sizes.paused)} paused` : "All agents are healthy");
}
