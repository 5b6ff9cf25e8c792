// What an operator can do to an agent. Each action names the state that it was offered for.

import { mute } from "./alert-actions.js";
import { call, path, query } from "./api.js";
import { count } from "./format.js";
import { groupOf } from "./groups.js";
import { choose, confirm, perform, take } from "./sheet.js";
import { actionButton } from "./widgets.js";

/** @typedef {{name: string, mode: string, state?: string, stopped?: boolean}} Seen */

/** @type {(agent: Seen, mode: string, state?: string) => () => Promise<string>} */
const setMode = ({ name, mode: seen, stopped }, mode, state) => async () => {
  await call("PUT", path`agents/${name}/mode` + query({ if_mode: seen, if_state: state, if_count: stopped ? 1 : 0 }), { mode });
  return `${name} is ${mode}.`;
};

/** @type {(agent: Seen) => Choice} */
export const resume = (agent) => ({ label: "Resume", hint: "It works again.", run: setMode(agent, "active") });

/** @type {(agent: Seen) => Choice} */
export const retire = (agent) => ({
  label: "Retire", hint: "Its tasks are released, and it leaves the fleet.", destructive: true,
  next: () => confirm({
    title: `Retire ${agent.name}?`, label: "Retire", destructive: true, run: setMode(agent, "retired", agent.state),
    text: `It is ${agent.state ?? agent.mode} now. Its tasks are released, and it leaves every report. Its own page stays, and can resume it.`,
  }),
});

/**
 * Stops one agent, or with no name all. A stop expects nothing: whatever has changed, the spending has to end.
 * @type {(name: string) => Choice}
 */
export const stop = (name) => ({
  label: name ? "Stop" : "Stop all", hint: "Its turns are aborted, and it starts no model call.", destructive: true,
  next: () => confirm({
    title: `Stop ${name || "every agent"}?`, label: "Stop", destructive: true,
    text: "Open turns are aborted, and new ones as they start, until you resume. Tasks go back with no attempt used.",
    run: async () => {
      await call("POST", name ? path`agents/${name}/stop` : "stop");
      return `${name || "Every agent"} is stopped.`;
    },
  }),
});

/** @param {number} stopped */
export const resumeAll = (stopped) => perform(async () => {
  const { body } = await call("POST", `resume${query({ if_count: stopped })}`);
  return `${count(body.agents.length, "agent")} may work again.`;
});

/**
 * Ends one model's cooldown, or with no model all of them.
 * @type {(name: string, running: Cooldown[], model?: string) => Choice}
 */
export function clearCooldowns(name, running, model) {
  const ending = running.filter((each) => !model || each.model === model);
  const last = ending.map(({ until }) => until).sort((a, b) => Date.parse(a) - Date.parse(b)).at(-1);
  return {
    label: model ? `Clear the cooldown of ${model}` : "Clear all cooldowns",
    hint: model ? "Its ladder starts again." : "The agent and its models are used again at once.",
    run: async () => {
      await call("DELETE", path`agents/${name}/cooldowns` + query({ model, if_until: last, if_count: ending.length }));
      if (!model) return `${name} may work again, with every model.`;
      const resting = running.some((each) => each.model === "");
      if (resting) return `${model} is cleared, but ${name} itself is still cooling, and takes no work.`;
      return `${name} may use ${model} again.`;
    },
  };
}

/** @param {Seen & Partial<Agent>} agent */
export function agentMenu(agent) {
  const { name, mode, stopped, cooldowns = [] } = agent;
  const inFleet = mode !== "retired";
  choose(name, `Its mode is ${mode}.`, [
    (mode !== "active" || stopped === true) && resume(agent),
    !stopped && stop(name),
    inFleet && mode !== "draining" &&
      { label: "Drain", hint: "It finishes what it holds, and claims nothing new.", run: setMode(agent, "draining") },
    inFleet && mode !== "paused" &&
      { label: "Pause", hint: "It claims nothing, and raises no problem. Its turns go on.", run: setMode(agent, "paused") },
    ...cooldowns.map(({ model }) => model !== "" && clearCooldowns(name, cooldowns, model)),
    cooldowns.length > 0 && clearCooldowns(name, cooldowns),
    inFleet && { label: "Switch its role", hint: "Choose who takes from its queue.", next: () => switchRole(name) },
    inFleet && { label: "Mute its alerts", hint: "Recovery goes on.", next: () => mute(name) },
    inFleet && retire(agent),
  ]);
}

/**
 * Reads an agent, for an action that starts where only its name is shown.
 * @type {(name: string, use: (story: AgentStory) => unknown) => Promise<void>}
 */
export const withAgent = (name, use) => perform(async () => void use((await call("GET", path`agents/${name}`)).body));

/** @param {string} name */
export const menuOf = (name) => withAgent(name, ({ report, mode }) => agentMenu({ ...report, name, mode }));

/**
 * Offers those who can take the role now: its primary, then its standbys, then the rest.
 * @param {string} primary
 */
export const switchRole = (primary) => perform(async () => {
  /** @type {Reply<Overview>} */
  const { body: { roles, report } } = await call("GET", `overview${query({ limit: 1000, keep: primary })}`);
  /** @type {Role} */
  const { holder, epoch } = roles.find((each) => each.primary === primary) ?? (await call("GET", path`roles/${primary}`)).body;
  /** @type {string[]} */
  const standbys = (await call("GET", "policy")).body.agents?.[primary]?.standby ?? (primary === "main" ? ["ops"] : []);
  /** @param {Agent} agent */
  const rank = ({ name }) => [primary, ...standbys, name].indexOf(name);
  const able = report.agents.filter(({ name, unavailable }) => name !== holder && !unavailable).sort((a, b) => rank(a) - rank(b));
  /** @param {Agent} agent */
  const standing = (agent) =>
    (agent.name === primary ? "its primary" : standbys.includes(agent.name) ? "standby" : groupOf(agent).name);
  if (able.length === 0) return `No other agent can take the role of ${primary} now.`;
  confirm({
    title: `Switch the role of ${primary}?`, label: "Switch",
    text: `${holder} holds it now. A role moved away by hand stays there until it is switched back, or its holder fails.`,
    field: { label: "Hand it to", options: able.map((each) => [each.name, `${each.name} (${standing(each)})`]) },
    run: async (to) => {
      const moved = await call("POST", path`roles/${primary}/switch` + query({ if_epoch: epoch }), { to });
      return `${moved.body.holder} holds the role of ${primary}.`;
    },
  });
  return undefined;
});

/** @type {(name: string, turn: Turn) => Choice} */
export const abortTurn = (name, turn) => ({
  label: "Abort", hint: "The runtime is told to end the turn.", destructive: true,
  next: () => confirm({
    title: `Abort turn ${turn.id} of ${name}?`, label: "Abort the turn", destructive: true,
    text: `It is ${turn.activity}: ${turn.reason}. Its runtime is told to end it, and what it has not saved is lost.`,
    run: async () => {
      await call("POST", path`agents/${name}/turns/${turn.id}/abort?instance=${turn.instance}`);
      return `Turn ${turn.id} of ${name} has been told to end.`;
    },
  }),
});

export const stopAllButton = () => actionButton("Stop all…", () => take(stop("")), { "data-key": "stop", class: "plain" });
