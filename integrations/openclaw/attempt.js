// Runs one claimed task as a turn, and stores what came of it.

import { messageOf, pause, Refused, segment } from "./sidecar.js";

/** @import { Gateway } from "./service.js" */
/** @import { Caller } from "./sidecar.js" */
/** @import { Ending } from "./turn.js" */
/** @import { Turns } from "./turns.js" */

/**
 * @typedef {object} Claim
 * @property {string} id is new for each claim, and names its turn, run and session
 * @property {string} agent
 * @property {{id: string, token: number, description: string}} task
 * @property {number} [timeout_seconds]
 */

/** @typedef {{verb: "complete" | "fail" | "hand-back", [field: string]: unknown}} Outcome */

/** OpenClaw sits out any retry time. Beyond this, the task is better off with another model or agent. */
const longestRetrySeconds = 60;
const replyWasCut = "OpenClaw cut its reply to 4,096 characters and streamed none; ask for less, or use a model that streams";

export class Attempt {
  /** @type {Outcome | undefined} what to store because this plugin has cut the run short */
  #cutShort;
  /** @type {(ending: Ending) => void} */
  #settle = () => {};
  /** @type {string | undefined} */
  #model;
  #sidecar;
  #gateway;
  #turns;
  #claim;
  #turn;
  #sessionKey;

  /**
   * @param {Claim} claim
   * @param {{sidecar: Caller, gateway: Gateway, turns: Turns}} services
   */
  constructor(claim, { sidecar, gateway, turns }) {
    this.#claim = claim;
    this.#sidecar = sidecar;
    this.#gateway = gateway;
    this.#turns = turns;
    /** @type {Promise<Ending>} settles once nothing of the attempt runs */
    this.ended = new Promise((resolve) => (this.#settle = resolve));
    const identity = { id: claim.id, agent: claim.agent, task: claim.task.id, token: claim.task.token };
    const { turn, sessionKey } = turns.openTask(identity, (ending) => this.#watch(ending));
    this.#turn = turn;
    this.#sessionKey = sessionKey;
    turn.waitFor("the gateway to start it");
  }

  /**
   * Ends the attempt, and returns the task with no attempt used.
   * @param {string} why
   */
  handBack(why) {
    this.#cut(why, { verb: "hand-back" });
  }

  /**
   * Starts the run, unless the attempt is over already.
   * @param {string | undefined} model
   */
  async start(model) {
    if (this.#turn.abortedFor) return;
    const { id, task } = this.#claim;
    this.#model = model;
    const again = task.token > 1 ? " An earlier attempt did not finish, and may have done a part." : "";
    // With a line before it, a description that begins with a slash is no command to the gateway.
    const message = `This is the task ${JSON.stringify(task.id)}. Your last reply is its result.${again}\n\n${task.description}`;
    await this.#gateway.run({ sessionKey: this.#sessionKey, message, deliver: false, idempotencyKey: id, model });
  }

  /** Waits for the end, and stores it. The turn stays open until then, or the sidecar would release the claim. */
  async finish() {
    const timer = this.#startTimeout();
    const ending = await this.ended;
    clearInterval(timer);
    const refusal = await this.#store(this.#outcomeOf(ending));
    if (refusal && refusal.code !== "claim_lost" && ending.outcome === "ok") {
      await this.#store({ verb: "fail", error: `its result was refused: ${refusal.message}`, permanent: true });
    }
    this.#turns.close(this.#turn, ending);
  }

  /** @param {Ending} [ending] */
  #watch(ending) {
    const { abortedFor, refusal } = this.#turn;
    if (ending && !ending.yielded) return this.#settle(ending);
    // A run that is still queued cannot be aborted yet. It will be as it starts.
    if (abortedFor && !this.#turns.isRunning(this.#turn)) return this.#settle({ outcome: "aborted", error: abortedFor });
    if (ending) return this.#turn.waitFor("its sub-agents");
    if (refusal && (refusal.retry_after_seconds ?? 0) > longestRetrySeconds) {
      const error = `the vendor refused it for ${refusal.retry_after_seconds} s`;
      this.#cut(error, this.#failure({ outcome: "error", error, refusal }));
    }
  }

  /**
   * @param {string} why
   * @param {Outcome} outcome
   */
  #cut(why, outcome) {
    if (this.#turn.abortedFor) return;
    this.#cutShort = outcome;
    this.#turns.abort(this.#turn.id, why);
  }

  // It counts ticks, so that a time in which the process was frozen is one second.
  #startTimeout() {
    const limit = this.#claim.timeout_seconds;
    if (!limit) return undefined;
    let left = limit;
    const error = `it ran for its timeout of ${limit} s`;
    return setInterval(() => --left <= 0 && this.#cut(error, { verb: "fail", error, timed_out: true }), 1000).unref();
  }

  /**
   * @param {Ending} ending
   * @returns {Outcome}
   */
  #outcomeOf(ending) {
    if (ending.outcome === "ok" && ending.reply === undefined) return { verb: "fail", error: replyWasCut, permanent: true };
    if (ending.outcome === "ok") return { verb: "complete", result: ending.reply, model: this.#model };
    if (this.#cutShort) return this.#cutShort;
    const endedByShutdown = this.#gateway.isDraining() && !this.#turn.abortedFor && !ending.refusal;
    return endedByShutdown ? { verb: "hand-back" } : this.#failure(ending);
  }

  /**
   * A refusal cools the model that lubdub chose. If it chose none, the agent has no other to try, and cools itself.
   * @param {Ending} ending
   * @returns {Outcome}
   */
  #failure({ error, refusal }) {
    return { verb: "fail", error, ...refusal, model: this.#model };
  }

  /**
   * Tries for as long as it takes, and returns the sidecar's refusal, if that is its answer.
   * @param {Outcome} outcome
   */
  async #store({ verb, ...fields }) {
    const { id, token } = this.#claim.task;
    for (let tries = 1; ; tries++) {
      try {
        return void (await this.#sidecar.call(`/tasks/${segment(id)}/${verb}`, { token, ...fields }));
      } catch (error) {
        if (error instanceof Refused) return error;
        if (tries === 1) this.#gateway.log.warn(`the end of task ${id} is not stored yet (${messageOf(error)})`);
        await pause(1000);
      }
    }
  }
}
