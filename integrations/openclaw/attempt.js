// Runs one claimed task as a turn, and stores what came of it.

import { Background } from "./background.js";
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

/** How long OpenClaw gets to carry on by itself, once the background work has ended. */
const followUpSeconds = 5;
const followUp = "The background work of this task has ended. See how it went, finish the task, and reply with its result.";
const replyWasCut = "OpenClaw cut its reply to 4,096 characters and streamed none; ask for less, or use a model that streams";

export class Attempt {
  /** @type {Outcome | undefined} what to store because this plugin has cut the run short */
  #cutShort;
  /** @type {(ending: Ending) => void} */
  #settle = () => {};
  /** @type {string | undefined} */
  #model;
  /** @type {{awaited?: string, idleSeconds: number, mayAsk: boolean} | undefined} set between two runs */
  #hold;
  #background = new Background();
  #followUps = 0;
  #seconds = 0;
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
    const { turn, sessionKey } = turns.openTask(identity, {
      onEvent: (event) => this.#onEvent(event),
      onRunEnd: (ending) => this.#onRunEnd(ending),
    });
    this.#turn = turn;
    this.#sessionKey = sessionKey;
  }

  /**
   * Ends the attempt, and returns the task with no attempt used.
   * @param {string} why
   * @param {boolean} [stopping] the gateway or the plugin stops, so work that was hung by then does use one
   */
  handBack(why, stopping) {
    this.#cut(why, { verb: "hand-back", stopping });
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
    await this.#run(id, message);
  }

  /** Waits for the end, and stores it. The turn stays open until then, or the sidecar would release the claim. */
  async finish() {
    const timer = setInterval(() => this.#tick(), 1000).unref();
    const ending = await this.ended;
    clearInterval(timer);
    if (ending.outcome !== "ok") this.#background.end();
    const refusal = await this.#store(this.#outcomeOf(ending));
    if (refusal && refusal.code !== "claim_lost" && ending.outcome === "ok") {
      await this.#store({ verb: "fail", error: `its result was refused: ${refusal.message}`, permanent: true });
    }
    this.#turns.close(this.#turn, ending);
  }

  /**
   * @param {string} runId
   * @param {string} message
   */
  async #run(runId, message) {
    const sessionKey = this.#sessionKey;
    this.#turns.observe({ runId, sessionKey, stream: "spawned", data: {} });
    await this.#gateway.run({ sessionKey, message, deliver: false, idempotencyKey: runId, model: this.#model });
  }

  /** @param {OpenClaw.AgentEvent} [event] */
  #onEvent(event) {
    const { abortedFor, failure, harness, hasAnswered } = this.#turn;
    if (event) this.#background.observe(event);
    // A run that is still queued cannot be aborted yet. It will be as it starts.
    if (abortedFor && !this.#turns.runsOf(this.#turn).some((run) => run.started)) {
      this.#settle({ outcome: "aborted", error: abortedFor });
    } else if (failure?.retry_after_seconds) {
      // OpenClaw would sit that out, and the task is better off with another model or agent.
      this.#cut(`the vendor refused it for ${failure.retry_after_seconds} s`, this.#failure({ outcome: "error", failure }));
    } else if (event?.data.phase === "retrying" && harness === "codex" && !hasAnswered) {
      // That retry can begin a new thread which says "continue", and has never heard of the task.
      this.#cut("its first model call failed", this.#failure({ outcome: "error", failure }));
    }
  }

  /**
   * A reply is the result only if the model gave it with no work going on that it has yet to hear of.
   * @param {Ending | undefined} ending
   */
  #onRunEnd(ending) {
    const turn = this.#turn;
    const hasBackgroundWork = this.#awaited() !== undefined || turn.hasNews || this.#background.hasNews;
    const isSilent = this.#hold && ending?.reply === ""; // OpenClaw lets a model that it has woken say nothing
    const goesOn = ending?.yielded || hasBackgroundWork || isSilent || this.#turns.runsOf(turn).length > 0;
    if (ending && (ending.outcome !== "ok" || !goesOn)) {
      return this.#settle(ending.doubt && ending.outcome === "ok" ? { outcome: "error", error: ending.doubt } : ending);
    }
    this.#hold = { idleSeconds: 0, mayAsk: hasBackgroundWork || !ending?.yielded };
    this.#onEvent();
    this.#carryOn();
  }

  /** @returns {ReturnType<Background["awaited"]>} */
  #awaited() {
    const hasChildren = this.#turns.childrenOf(this.#turn).length > 0;
    return this.#background.awaited() ?? (hasChildren ? { event: "wait", for: "its sub-agents" } : undefined);
  }

  // It counts ticks, so that a time in which the process was frozen is one second.
  #tick() {
    const limit = this.#claim.timeout_seconds;
    const error = `it ran for its timeout of ${limit} s`;
    if (limit && ++this.#seconds >= limit) this.#cut(error, { verb: "fail", error, timed_out: true });
    this.#carryOn();
  }

  // OpenClaw wakes a session after a command only at times, and then tells the model to give no reply.
  #carryOn() {
    const hold = this.#hold;
    let awaited = this.#awaited();
    if (!hold || this.#turn.abortedFor || this.#turns.runsOf(this.#turn).length > 0) return;
    if (!awaited && !hold.mayAsk) awaited = { event: "tool", tool: "sessions_yield", unseen: true };
    if (awaited) {
      if (hold.awaited !== JSON.stringify(awaited)) this.#turn.pause(awaited);
      Object.assign(hold, { awaited: JSON.stringify(awaited), idleSeconds: 0 });
    } else if (++hold.idleSeconds > followUpSeconds) {
      this.#hold = undefined;
      this.#turn.queue();
      this.#run(`${this.#claim.id}.${++this.#followUps}`, followUp).catch((error) => this.handBack(messageOf(error)));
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

  /**
   * @param {Ending} ending
   * @returns {Outcome}
   */
  #outcomeOf(ending) {
    if (ending.outcome === "ok" && ending.reply === undefined) return { verb: "fail", error: replyWasCut, permanent: true };
    if (ending.outcome === "ok") return { verb: "complete", result: ending.reply, model: this.#model };
    if (this.#cutShort) return this.#cutShort;
    const endedByShutdown = this.#gateway.isDraining() && !this.#turn.abortedFor;
    return endedByShutdown ? { verb: "hand-back", stopping: true } : this.#failure(ending);
  }

  /**
   * A refusal cools the model that lubdub chose. If it chose none, the agent has no other to try, and cools itself.
   * @param {Ending} ending
   * @returns {Outcome}
   */
  #failure({ error, failure }) {
    return { verb: "fail", error, ...failure, model: this.#model, looped: this.#turn.looped || undefined };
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
