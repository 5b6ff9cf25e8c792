// The plugin's work, from the gateway's start to its stop.

import { Reporter } from "./reporter.js";
import { messageOf, pause, Sidecar } from "./sidecar.js";
import { Workers } from "./workers.js";

/**
 * All that the plugin asks of OpenClaw.
 * @typedef {object} Gateway
 * @property {OpenClaw.Logger} log
 * @property {() => string[]} agents
 * @property {() => number} slots how many turns it runs at once
 * @property {() => boolean} isDraining
 * @property {(request: OpenClaw.RunRequest) => Promise<unknown>} run
 * @property {import("./turns.js").Abort} abort
 */

/** The longest that a stopping gateway waits for each of the plugin's two parts. */
const stopMs = 2000;

export class Service {
  #log;
  #reporter;
  #workers;
  #faulted = false;

  /**
   * @param {Gateway} gateway
   * @param {{socket: string, tasks?: boolean, tier?: string}} settings
   */
  constructor(gateway, { socket, tasks, tier }) {
    const sidecar = new Sidecar(socket);
    this.#log = gateway.log;
    this.#reporter = new Reporter(sidecar, gateway);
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
      this.#reporter.turns.observe(event);
    } catch (error) {
      if (!this.#faulted) this.#log.warn(`an event of the stream ${event.stream} was not understood: ${messageOf(error)}`);
      this.#faulted = true;
    }
  }

  /**
   * @param {string} runId
   * @param {string | undefined} model
   */
  nameModel(runId, model) {
    this.#reporter.turns.ofRun(runId)?.nameModel(model);
  }

  async stop() {
    await Promise.race([this.#workers?.stop(), pause(stopMs)]);
    await Promise.race([this.#reporter.stop(), pause(stopMs)]);
  }
}
