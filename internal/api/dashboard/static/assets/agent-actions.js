// What an operator can do to an agent. Each action names the state that it was offered for.

import { mute } from "./alert-actions.js";
import { call, path, query } from "./api.js";
import { groupOf } from "./groups.js";
import { choose, confirm, perform } from "./sheet.js";

/** @typedef {{name: string, mode: string}} Seen */

/** @type {(agent: Seen, mode: string) => () => Promise<string>} */
const setMode = ({ name, mode: seen }, mode) => async () => {
  await call("PUT", path`agents/${name}/mode` + query({ if_mode: seen }), { mode });
  return `${name} is ${mode}.`;
};

/** @type {(agent: Seen) => Choice} */
export const resume = (agent) => ({ label: "Resume", hint: "It claims work again.", run: setMode(agent, "active") });

/** @type {(agent: Seen, state: string) => Choice} */
export const retire = (agent, state) => ({
  label: "Retire", hint: "Its tasks are released, and it leaves the fleet.", destructive: true,
  next: () => confirm({
    title: `Retire ${agent.name}?`, label: "Retire", destructive: true, run: setMode(agent, "retired"),
    text: `It is ${state} now. Its tasks are released, and it leaves every report. Its own page stays, and can resume it.`,
  }),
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
      await call("DELETE", path`agents/${name}/cooldowns` + query({ model, if_until: last }));
      if (!model) return `${name} may work again, with every model.`;
      const resting = running.some((each) => each.model === "");
      if (resting) return `${model} is cleared, but ${name} itself is still cooling, and takes no work.`;
      return `${name} may use ${model} again.`;
    },
  };
}

/** @param {Seen & Partial<Agent>} agent */
export function agentMenu(agent) {
  const { name, mode, state = "retired", cooldowns = [] } = agent;
  const inFleet = mode !== "retired";
  choose(name, `Its mode is ${mode}.`, [
    mode !== "active" && resume(agent),
    inFleet && mode !== "draining" &&
      { label: "Drain", hint: "It finishes what it holds, and claims nothing new.", run: setMode(agent, "draining") },
    inFleet && mode !== "paused" &&
      { label: "Pause", hint: "It claims nothing, and raises no problem.", run: setMode(agent, "paused") },
    ...cooldowns.map(({ model }) => model !== "" && clearCooldowns(name, cooldowns, model)),
    cooldowns.length > 0 && clearCooldowns(name, cooldowns),
    inFleet && { label: "Switch its role", hint: "Choose who takes from its queue.", next: () => switchRole(name) },
    inFleet && { label: "Mute its alerts", hint: "Recovery goes on.", next: () => mute(name) },
    inFleet && retire(agent, state),
  ]);
}

/**
 * Reads an agent, for an action that starts where only its name is shown.
 * @type {(name: string, use: (story: AgentStory) => unknown) => Promise<void>}
 */
export const withAgent = (name, use) => perform(async () => void use((await call("GET", path`agents/${name}`)).body));

/** @param {string} primary */
export const switchRole = (primary) => perform(async () => {
  /** @type {Reply<Overview>} */
  const { body: { roles, report } } = await call("GET", `overview${query({ group: "healthy", limit: 1000 })}`);
  /** @type {Role} */
  const { holder, epoch } = roles.find((each) => each.primary === primary) ?? (await call("GET", path`roles/${primary}`)).body;
  const others = report.agents.filter(({ name }) => name !== primary && name !== holder);
  confirm({
    title: `Switch the role of ${primary}?`, label: "Switch",
    text: `${holder} holds it now. A role moved away by hand stays there until it is switched back, or its holder fails.`,
    field: {
      label: "Hand it to",
      options: [
        holder === primary ? ["", "Its first available standby"] : [primary, `${primary} (back to the primary)`],
        ...others.map((each) => /** @type {[string, string]} */ ([each.name, `${each.name} (${groupOf(each).name})`])),
      ],
    },
    run: async (to) => {
      const moved = await call("POST", path`roles/${primary}/switch` + query({ if_epoch: epoch }), to ? { to } : {});
      return `${moved.body.holder} holds the role of ${primary}.`;
    },
  });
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
