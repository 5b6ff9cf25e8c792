// Carries reports to the sidecar, and its aborts and nudges back.

import { Outbox } from "./outbox.js";
import { messageOf, pause, Refused } from "./sidecar.js";
import { Turns } from "./turns.js";

/** @import { Gateway } from "./service.js" */
/** @import { Caller } from "./sidecar.js" */
/** @import { Report } from "./turn.js" */

/** @typedef {{agent: string, turn: string, reason: string, loop?: boolean}} Abort */

const listenSeconds = 20;
const retryMs = 1000;
/** The longest that a turn waits for a reply. It is over the time that the sidecar gives the store to tell of a brake. */
const patienceMs = 1000;

export class Reporter {
  /** @type {string[]} the gateway's agents that the sidecar beats for; none while it does not answer */
  agents = [];

  #outbox = new Outbox(() => this.turns.all.flatMap((turn) => turn.replay()));
  /** @type {Report[]} */
  #onTheWay = [];
  /** @type {Promise<void> | undefined} */
  #sending;
  /** @type {number | undefined} since when a request has gone unanswered */
  #askedAt;
  #stopped = false;
  /** @type {string | undefined} */
  #sidecarId;
  /** @type {string[]} */
  #listening = [];
  /** @type {Set<string>} what has been logged of the present trouble */
  #said = new Set();
  #sidecar;
  #gateway;

  /**
   * @param {Caller} sidecar
   * @param {Gateway} gateway
   */
  constructor(sidecar, gateway) {
    this.#sidecar = sidecar;
    this.#gateway = gateway;
    this.turns = new Turns((report) => this.#queue([report]), gateway);
  }

  /** Listens until it is stopped. Since it runs on the gateway's event loop, it falls silent when that does. */
  async run() {
    while (!this.#stopped) {
      try {
        await this.#listen();
      } catch (error) {
        this.agents = [];
        const cause = messageOf(error);
        this.#sayOnce("away", `heartbeat-writer does not answer, so no turn is watched until it does (${cause})`);
        await pause(retryMs);
      }
    }
  }

  /** Waits until the reports so far are answered. A sidecar that is slow or away holds nothing up for long. */
  async flush() {
    const left = patienceMs - (performance.now() - (this.#askedAt ?? performance.now()));
    if (this.#sending && this.agents.length > 0 && left > 0) await Promise.race([this.#sending, pause(left)]);
  }

  /** Sends what is left, and says that the silence to come is no hang. */
  async stop() {
    this.#stopped = true;
    this.#outbox.putBack(this.#onTheWay.splice(0));
    do {
      const reports = this.#outbox.take().filter((report) => this.#serves(report)).map(withAge);
      await this.#sidecar.call("/activity", { reports, leaving: this.#listening }).catch(() => {});
    } while (this.#outbox.reports.length > 0);
  }

  async #listen() {
    /** @type {{agents: string[]}} */
    const { agents: served } = await this.#sidecar.call("/sidecar");
    if (this.#stopped) return;
    if (this.#said.delete("away")) this.#gateway.log.info("heartbeat-writer answers again");
    const before = this.#listening;
    const own = this.#gateway.agents();
    this.agents = this.#listening = own.filter((agent) => served.includes(agent));
    for (const agent of own.filter((name) => !served.includes(name))) {
      this.#sayOnce(`agent ${agent}`, `heartbeat-writer does not beat for ${agent}, so its turns are not watched. ` +
        "Start it with --openclaw-config auto.");
    }
    this.#replay((turn) => !before.includes(turn.agent));

    const unsent = [...this.#onTheWay, ...this.#outbox.reports].map((report) => report.turn);
    try {
      await this.#exchange({
        listening: this.agents,
        leaving: before.filter((agent) => !this.agents.includes(agent)),
        open: [...new Set([...this.turns.all.map((turn) => turn.id), ...unsent])],
        wait_seconds: this.#sidecarId ? listenSeconds : 0,
      });
    } catch (error) {
      if (!(error instanceof Refused && error.code === "not_served")) throw error;
      await pause(retryMs); // its agents have just changed
    }
  }

  /** @param {Record<string, unknown>} body */
  async #exchange(body) {
    /** @type {{sidecar: string, abort: Abort[], nudge?: {turn: string, text: string}[]}} */
    const reply = await this.#sidecar.call("/activity", body);
    if (this.#stopped) return;
    if (this.#sidecarId && reply.sidecar !== this.#sidecarId) this.#replay(() => true);
    this.#sidecarId = reply.sidecar;
    for (const { turn, text } of reply.nudge ?? []) this.turns.nudge(turn, text);
    for (const { agent, turn, reason, loop } of reply.abort) {
      if (this.turns.abort(turn, reason, loop)) this.#gateway.log.warn(`aborting the turn ${turn} of ${agent}: ${reason}`);
    }
  }

  /** @param {(turn: {agent: string}) => boolean} isUnknown to the sidecar */
  #replay(isUnknown) {
    this.#queue(this.turns.all.filter(isUnknown).flatMap((turn) => turn.replay()));
  }

  /** @param {Report} report */
  #serves(report) {
    return this.#listening.includes(report.agent);
  }

  /** @param {Report[]} reports */
  #queue(reports) {
    for (const report of reports) this.#outbox.add(report);
    this.#sending ??= this.#sendAll();
  }

  async #sendAll() {
    await pause(0); // reports come in bursts
    while (this.#outbox.reports.length > 0 && !this.#stopped) {
      this.#askedAt ??= performance.now();
      if (this.agents.length > 0 && (await this.#send())) this.#askedAt = undefined;
      else await pause(retryMs);
    }
    this.#sending = undefined;
  }

  /** Returns false if the reports have to be sent again. */
  async #send() {
    this.#onTheWay = this.#outbox.take().filter((report) => this.#serves(report));
    try {
      if (this.#onTheWay.length > 0) await this.#exchange({ reports: this.#onTheWay.map(withAge) });
      return true;
    } catch (error) {
      if (error instanceof Refused && error.code !== "not_served") {
        this.#sayOnce("refused", `heartbeat-writer refused some reports; check that both are of one release (${error.message})`);
        this.#outbox.salvage(this.#onTheWay);
        return true;
      }
      this.#outbox.putBack(this.#onTheWay);
      if (error instanceof Refused) await this.#dropUnserved();
      return false;
    } finally {
      this.#onTheWay = [];
    }
  }

  /** One removed agent must not hold up the others' reports until the next time that it listens. */
  async #dropUnserved() {
    const { agents: served = this.#listening } = await this.#sidecar.call("/sidecar").catch(() => ({}));
    this.#listening = this.#listening.filter((agent) => served.includes(agent));
  }

  /**
   * @param {string} topic
   * @param {string} message
   */
  #sayOnce(topic, message) {
    if (!this.#said.has(topic) && !this.#stopped) this.#gateway.log.warn(message);
    this.#said.add(topic);
  }
}

/** @param {Report} report */
function withAge({ at, ...report }) {
  return { ...report, age_seconds: Math.round(performance.now() - at) / 1000 };
}
