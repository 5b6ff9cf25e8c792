// The plugin's work, from the gateway's start to its stop.

import { Reporter } from "./reporter.js";
import { messageOf, pause, Sidecar } from "./sidecar.js";
import { Workers } from "./workers.js";

/** @typedef {{sessionKey?: string, sessionId?: string}} Session */

/**
 * All that the plugin asks of OpenClaw.
 * @typedef {object} Gateway
 * @property {OpenClaw.Logger} log
 * @property {() => string[]} agents
 * @property {() => number} slots how many turns it runs at once
 * @property {() => boolean} isDraining
 * @property {(request: OpenClaw.RunRequest) => Promise<unknown>} run
 * @property {(session: Session) => void} abort ends the run that is active in it, if there is one
 * @property {(session: Session, text: string) => void} steer gives that run a message
 * @property {() => Promise<void>} settled waits for the diagnostic events so far, which come late
 */

/** The longest that a stopping gateway waits for each of the plugin's two parts. */
const stopMs = 2000;

export class Service {
  #gateway;
  #reporter;
  #workers;
  #faulted = false;

  /**
   * @param {Gateway} gateway
   * @param {{socket: string, tasks?: boolean, tier?: string}} settings
   */
  constructor(gateway, { socket, tasks, tier }) {
    const sidecar = new Sidecar(socket);
    this.#gateway = gateway;
    this.#reporter = new Reporter(sidecar, gateway);
    this.turns = this.#reporter.turns;
    this.#workers = tasks ? new Workers({ sidecar, gateway, reporter: this.#reporter }, tier) : undefined;
    void this.#reporter.run();
  }

  /** Starts to claim tasks, if it is to run them. The gateway has to be ready for turns. */
  takeTasks() {
    void this.#workers?.run();
  }

  /** @param {OpenClaw.AgentEvent} event */
  observe(event) {
    try {
      this.turns.observe(event);
    } catch (error) {
      if (!this.#faulted) this.#gateway.log.warn(`an event of the stream ${event.stream} was not understood: ${messageOf(error)}`);
      this.#faulted = true;
    }
  }

  /**
   * Reports a tool's result before the model reads it, so that an abort comes before the next call. Returns any nudge.
   * @param {string} runId
   * @param {OpenClaw.EventData} result
   */
  async finishTool(runId, result) {
    await this.#gateway.settled();
    this.observe({ runId, stream: "tool", data: { ...result, phase: "result" } });
    return this.nudgeOf(runId);
  }

  /**
   * Waits for the sidecar to judge what has happened, and returns a run's nudge, once.
   * @param {string | undefined} runId
   */
  async nudgeOf(runId) {
    await this.#reporter.flush();
    const turn = this.turns.ofRun(runId);
    const nudge = turn?.nudge;
    if (turn) turn.nudge = undefined;
    return nudge;
  }

  async stop() {
    await Promise.race([this.#workers?.stop(), pause(stopMs)]);
    await Promise.race([this.#reporter.stop(), pause(stopMs)]);
  }
}
