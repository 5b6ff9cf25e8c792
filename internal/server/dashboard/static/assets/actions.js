// What an operator can do. Each export takes a subject and the overview in which it was shown.

import { call, path } from "./api.js";
import { h } from "./dom.js";
import { span } from "./format.js";
import { groupOf } from "./groups.js";
import { choose, confirm, perform } from "./sheet.js";

const muteSeconds = [15 * 60, 3600, 4 * 3600, 24 * 3600];
const holderLimit = 1000;

const select = (options) => h("select", {}, options.map(([value, text]) => h("option", { value }, text)));

export function agent(name, overview) {
  const { mode, cooldowns = [] } = overview.report.agents.find((each) => each.name === name);
  const setMode = (to, done) => async () => {
    await call("PUT", path`agents/${name}/mode`, { mode: to });
    return `${name} ${done}.`;
  };
  const clear = (model) => async () => {
    await call("DELETE", path`agents/${name}/cooldowns` + (model ? `?${new URLSearchParams({ model })}` : ""));
    return `${name} may use ${model || "every model"} again.`;
  };
  choose(name, `Its mode is ${mode}.`, [
    mode !== "active" && { label: "Resume", hint: "It claims work again.", run: setMode("active", "is active") },
    mode !== "draining" && { label: "Drain", hint: "It finishes what it holds, and claims nothing new.", run: setMode("draining", "is draining") },
    mode !== "paused" && { label: "Pause", hint: "It claims nothing, and raises no problem.", run: setMode("paused", "is paused") },
    ...cooldowns.map(({ model }) => model && { label: `Clear the cooldown of ${model}`, hint: "Its ladder starts again.", run: clear(model) }),
    cooldowns.length > 0 && { label: "Clear all cooldowns", hint: "The agent and its models are used again at once.", run: clear("") },
    { label: "Switch its role", hint: "Choose who takes from its queue.", next: () => role(name, overview) },
    { label: "Mute its alerts", hint: "Recovery goes on.", next: () => mute(name) },
    {
      label: "Retire", hint: "Its tasks are released, and it leaves the fleet.", destructive: true,
      next: () => confirm({
        title: `Retire ${name}?`, label: "Retire", destructive: true, run: setMode("retired", "is retired"),
        text: "Its tasks are released, and it leaves this page and every report. Only `lubdub agent resume` brings it back.",
      }),
    },
  ]);
}

export function role(primary, { report, roles }) {
  const holder = roles.find((each) => each.primary === primary)?.holder ?? primary;
  const others = report.agents.filter(({ name }) => name !== primary && name !== holder).slice(0, holderLimit);
  // Naming the primary, and not leaving the choice to the monitor, keeps a role that has just returned from moving away again.
  const usual = holder === primary ? ["", "Its first available standby"] : [primary, `${primary} (back to the primary)`];
  confirm({
    title: `Switch the role of ${primary}?`, label: "Switch",
    text: `${holder} holds it now. A role moved away by hand stays there until it is switched back, or its holder fails.`,
    field: { label: "Hand it to", control: select([usual, ...others.map((each) => [each.name, `${each.name} (${groupOf(each).name})`])]) },
    run: async (to) => {
      const moved = await call("POST", path`roles/${primary}/switch`, to ? { to } : {});
      return `${moved.holder} holds the role of ${primary}.`;
    },
  });
}

export function task(id, { held_tasks: held, failed_tasks: failed, pending_tasks: pending }) {
  const { status, description } = [...held, ...failed, ...pending].find((each) => each.id === id);
  const change = (verb, done) => async () => {
    await call("POST", path`tasks/${id}/${verb}`);
    return `Task ${id} ${done}.`;
  };
  const destructive = (label, hint, text, run) => ({
    label, hint, destructive: true, next: () => confirm({ title: `${label} task ${id}?`, text, label: `${label} the task`, destructive: true, run }),
  });
  choose(`Task ${id}`, description, [
    status === "failed" && { label: "Retry", hint: "It is queued with a fresh set of attempts.", run: change("retry", "is queued again") },
    status === "in_progress" && destructive("Release", "It goes back to its queue, with no attempt used.",
      "Its owner loses the claim, and whatever it has done since its last checkpoint.", change("release", "is back in its queue")),
    destructive("Cancel", "It ends, unfinished.", "It ends unfinished, and no result is accepted. Only `lubdub task retry` queues it again.", change("cancel", "is cancelled")),
  ]);
}

export function mute(subject) {
  confirm({
    title: subject ? `Mute alerts about ${subject}?` : "Mute all alerts?", label: "Mute",
    text: "Webhooks are not told of new trouble. Recovery goes on, and this page shows everything.",
    field: { label: "For", control: select(muteSeconds.map((seconds) => [seconds, span(seconds)])) },
    run: async (seconds) => {
      await call("POST", "mutes", { subject: subject || undefined, for_seconds: Number(seconds) });
      return `Alerts are muted for ${span(seconds)}.`;
    },
  });
}

export function unmute(subject) {
  perform(async () => {
    await call("POST", "mutes", { subject: subject || undefined, for_seconds: 0 });
    return "The mute has ended.";
  });
}

export function endHold() {
  confirm({
    title: "End the hold?", label: "End the hold", destructive: true,
    text: "The next pass releases the silent agents' tasks and moves their roles. If they are only cut off, their work will be done twice.",
    run: async () => ((await call("POST", "hold/end")).ended ? "The hold has ended." : "The hold had already ended."),
  });
}
