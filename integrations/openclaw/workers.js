// Claims lubdub's tasks for the gateway's agents: one at a time for each, and only for a free slot.

import { randomUUID } from "node:crypto";

import { Attempt } from "./attempt.js";
import { messageOf, pause, Refused, segment } from "./sidecar.js";

/** @import { Claim } from "./attempt.js" */
/** @import { Reporter } from "./reporter.js" */
/** @import { Gateway } from "./service.js" */
/** @import { Caller } from "./sidecar.js" */

const tiers = ["medium", "complex", "simple", "review"];
const pollSeconds = 20;
const retryMs = 1000;
/** How long an agent claims nothing after the gateway would not start its task. */
const restMs = 60_000;

export class Workers {
  /** @type {Set<string>} the agents that have a worker */
  #working = new Set();
  /** @type {Map<Attempt, {task: string, done: Promise<void>}>} */
  #attempts = new Map();
  #claiming = 0;
  #stopped = false;
  #sidecar;
  #gateway;
  #reporter;
  #tiers;

  /**
   * @param {{sidecar: Caller, gateway: Gateway, reporter: Reporter}} services
   * @param {string} [tier] to try first
   */
  constructor({ sidecar, gateway, reporter }, tier = tiers[0]) {
    this.#sidecar = sidecar;
    this.#gateway = gateway;
    this.#reporter = reporter;
    this.#tiers = new Set([tier, ...tiers]);
  }

  /** Keeps a worker going for each agent, until it is stopped or the gateway drains. */
  async run() {
    for (; this.#isOpen(); await pause(retryMs / 4)) {
      for (const agent of this.#reporter.agents.filter((name) => !this.#working.has(name))) {
        this.#working.add(agent);
        void this.#work(agent).finally(() => this.#working.delete(agent));
      }
    }
  }

  /** Ends the attempts and hands their tasks back. So is a task that a waiting claim still gets. */
  async stop() {
    this.#stopped = true;
    for (const attempt of this.#attempts.keys()) attempt.handBack("the gateway stopped the plugin", true);
    await Promise.all([...this.#attempts.values()].map(({ done }) => done));
  }

  #isOpen() {
    return !this.#stopped && !this.#gateway.isDraining();
  }

  /** @param {string} agent */
  async #work(agent) {
    let id = newClaimId(); // kept until it has a task, so that a claim whose reply was lost is found again
    let failing = false;
    while (this.#isOpen() && this.#reporter.agents.includes(agent)) {
      const claimed = await this.#claim(agent, id).catch((error) => ({ error: messageOf(error) }));
      if (claimed && "error" in claimed && !failing) this.#gateway.log.warn(`${agent} cannot claim tasks (${claimed.error})`);
      failing = claimed !== undefined && "error" in claimed;
      if (claimed && "task" in claimed) {
        id = newClaimId();
        await this.#attempt(claimed);
      } else {
        await pause(retryMs);
      }
    }
  }

  /**
   * @param {string} agent
   * @param {string} id
   * @returns {Promise<Claim | undefined>}
   */
  async #claim(agent, id) {
    const free = this.#gateway.slots() - this.#reporter.turns.all.length;
    if (free <= this.#claiming) return undefined;
    // A claim that waits holds a slot. With too few for everyone, the agents take turns at asking.
    const wait = free >= this.#reporter.agents.length - this.#attempts.size ? pollSeconds : 0;
    this.#claiming++;
    try {
      const reply = await this.#sidecar.call(`/agents/${segment(agent)}/claim`, { claim_id: id, wait_seconds: wait });
      return reply.task ? { ...reply, id, agent } : undefined;
    } finally {
      this.#claiming--;
    }
  }

  /** @param {Claim} claim */
  async #attempt(claim) {
    const earlier = [...this.#attempts].filter(([, { task }]) => task === claim.task.id).map(([attempt]) => attempt);
    const attempt = new Attempt(claim, { sidecar: this.#sidecar, gateway: this.#gateway, turns: this.#reporter.turns });
    const done = attempt.finish().finally(() => this.#attempts.delete(attempt));
    this.#attempts.set(attempt, { task: claim.task.id, done });
    try {
      // Its holder here may not have heard yet that it lost the task.
      for (const other of earlier) other.handBack("its task has been claimed again");
      await Promise.race([Promise.all(earlier.map((other) => other.ended)), attempt.ended]);
      const model = await this.#pickModel(claim.agent);
      if (this.#isOpen()) await attempt.start(model);
      else attempt.handBack("the gateway is stopping");
    } catch (error) {
      // That says nothing about the task, so it uses no attempt.
      attempt.handBack(messageOf(error));
      this.#gateway.log.warn(`task ${claim.task.id} is handed back, because ${claim.agent} cannot start it: ${messageOf(error)}`);
      await pause(restMs);
    }
    await done;
  }

  /**
   * Returns the first model that is not cooling, or nothing if the fleet file gives the agent no models.
   * @param {string} agent
   * @returns {Promise<string | undefined>}
   */
  async #pickModel(agent) {
    let allCooling;
    for (const tier of this.#tiers) {
      try {
        return (await this.#sidecar.call(`/agents/${segment(agent)}/model?tier=${tier}`)).model;
      } catch (error) {
        if (!(error instanceof Refused)) throw error;
        if (error.code === "no_model") allCooling = error;
      }
    }
    if (allCooling) throw allCooling;
    return undefined;
  }
}

const newClaimId = () => `task-${randomUUID()}`;
