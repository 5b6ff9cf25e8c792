// The one sentence at the top of the page.

import { hasToken } from "./api.js";
import { count, number, span } from "./format.js";
import { groups, toneOf } from "./groups.js";

/** @typedef {import("./api.js").Failure} Failure */
/** @typedef {Omit<Verdict, "trust" | "icon">} Words */

/** @type {(overview: Overview | undefined, failure: Failure | null, age: number) => Verdict} */
export function verdictOf(overview, failure, age) {
  if (failure) return { trust: "none", icon: "unknown", ...lost(failure, overview ? age : null) };
  if (!overview) return { trust: "none", tone: "neutral", icon: "unknown", headline: "Connecting to the monitor…", detail: "" };

  const found = judge(overview);
  const trouble = troubleWithPasses(overview);
  if (!trouble) return { trust: "full", ...found };
  const tone = found.tone === "critical" ? "critical" : trouble.tone;
  return { trust: "partial", tone, icon: tone, headline: trouble.headline, detail: `${found.headline}. ${trouble.detail}` };
}

/** @type {(overview: Overview) => Words | false} */
function troubleWithPasses({ report, monitor, agents }) {
  const cause = monitor.error ? `\nThis monitor says: ${monitor.error}` : "";
  // The report of a fleet with no agents knows nothing of passes.
  if (report.monitor_running || agents === 0) {
    // Another monitor may be doing the work, or this one may be recording passes that then fail.
    const headline = "This monitor's passes are not succeeding";
    return !monitor.ok && { tone: "warning", headline, detail: `Recovery may be delayed.${cause}` };
  }
  const age = report.monitor_age_seconds;
  return {
    tone: "critical",
    headline: age === null ? "No pass has run yet" : `The monitor's passes stopped ${span(age)} ago`,
    detail: `No task is released and no role moves until a pass runs.${cause}`,
  };
}

/** @type {Record<string, string>} */
const headlines = {
  no_answer: "The monitor is not answering",
  unavailable: "The monitor cannot reach the store",
  misconfigured: "The monitor cannot use the store",
};

/** @type {(failure: Failure, age: number | null) => Words} */
function lost({ code, message }, age) {
  if (code === "unauthorized") {
    return hasToken()
      ? { tone: "warning", headline: "The token was refused", detail: "Check it, and enter it again." }
      : { tone: "neutral", headline: "This monitor needs a token",
        detail: "It is the value of LUBDUB_TOKEN where the monitor runs." };
  }
  const shown = age === null ? "" : ` What is below is ${span(age)} old.`;
  const headline = headlines[code] ?? "The fleet cannot be shown";
  return { tone: "critical", headline, detail: `The fleet's state is unknown.${shown}\n${message}` };
}

/** @type {(overview: Overview) => Omit<Verdict, "trust">} */
function judge({ report, agents, groups: sizes, waiting, unheard, held_tasks: held, omitted }) {
  if (agents === 0) {
    const detail = "Start heartbeat-writer, or declare agents with `lubdub apply`.";
    return { tone: "neutral", icon: "unknown", headline: "No agents yet", detail };
  }
  const troubles = groups.filter(({ name }) => sizes[name] > 0 && name !== "healthy" && name !== "paused");
  const open = report.problems.length + omitted.problems;
  const detail = [
    count(agents, "agent"),
    open > 0 ? count(open, "open problem") : "no open problems",
    `${count(held.length + omitted.held_tasks, "task")} in progress`,
    `${number(waiting)} waiting`,
  ].join(" · ");

  // The check leaves single tasks out of its status, but a person should not see green above one that is in trouble.
  const tones = [report.status, ...report.problems.map((problem) => problem.severity),
    ...unheard.map(() => "warning"), sizes.braked > 0 ? "warning" : "ok"].map(toneOf);
  /** @type {Tone[]} */
  const grave = ["critical", "warning"];
  const tone = grave.find((each) => tones.includes(each)) ?? (troubles.length > 0 ? "info" : "ok");
  /** @param {string} headline */
  const say = (headline) => ({ tone, icon: tone, headline, detail });
  if (troubles.length > 0) {
    return say(troubles.map(({ name }, i) =>
      `${i === 0 ? count(sizes[name], "agent") : number(sizes[name])} ${name}`).join(", "));
  }
  if (tone !== "ok" && open > 0) return say(`${count(open, "open problem")} to look at`);
  if (unheard.length > 0) return say("Tasks wait that no agent will take");
  if (tone !== "ok") return say("Some instances need a look");
  if (sizes.healthy === 0) return { ...say("Every agent is paused"), tone: "neutral", icon: "paused" };
  if (sizes.paused > 0) return say(`${count(sizes.healthy, "agent")} healthy, ${number(sizes.paused)} paused`);
  return say("All agents are healthy");
}
