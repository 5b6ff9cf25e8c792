// Keeps the gateway's open turns, and gives each event to its own.

import { Turn } from "./turn.js";

/** @import { Ending, Report } from "./turn.js" */

/**
 * Ends the run that is active in a session, if there is one.
 * @typedef {(session: {sessionKey?: string, sessionId?: string}) => void} Abort
 */

/** Each attempt at a task has a session to itself, named so. */
const taskSession = /^agent:[^:]+:lubdub:/;

/** OpenClaw itself waits this long for a retry after an error that does not say whether it is final. */
const retryGraceMs = 15_000;
const maxRemembered = 4096;

export class Turns {
  /** @type {Map<string, Turn>} by the turn's id */
  #open = new Map();
  /** @type {Map<string, Turn>} those with a run going on, by that run's id */
  #running = new Map();
  /** @type {Map<string, {turn: Turn, watcher: (ending?: Ending) => void}>} by session */
  #tasks = new Map();
  /** @type {Map<string, NodeJS.Timeout>} by run */
  #graces = new Map();
  /** @type {Map<string, number>} how often each recent run has ended */
  #ended = new Map();
  #send;
  #abort;

  /**
   * @param {(report: Report) => void} send
   * @param {Abort} abort
   */
  constructor(send, abort) {
    this.#send = send;
    this.#abort = abort;
  }

  get all() {
    return [...this.#open.values()];
  }

  /** @param {string} runId */
  ofRun(runId) {
    return this.#running.get(runId);
  }

  /** @param {Turn} turn */
  isRunning(turn) {
    return [...this.#running.values()].includes(turn);
  }

  /**
   * Opens the turn of a task, which lasts through any number of runs in its session until it is closed.
   * @param {{id: string, agent: string, task: string, token: number}} identity
   * @param {(ending?: Ending) => void} watcher is called after each of its events, with an ending if that ends a run
   */
  openTask(identity, watcher) {
    const sessionKey = `agent:${identity.agent}:lubdub:${identity.id}`;
    const turn = new Turn({ ...identity, sessionKey }, this.#send);
    this.#open.set(turn.id, turn);
    this.#tasks.set(sessionKey, { turn, watcher });
    return { turn, sessionKey };
  }

  /**
   * @param {Turn} turn
   * @param {Ending} ending
   */
  close(turn, ending) {
    this.#open.delete(turn.id);
    this.#tasks.delete(turn.sessionKey ?? "");
    turn.end(ending);
  }

  /**
   * @param {string} id of a turn
   * @param {string} reason
   * @returns {boolean} whether that is news
   */
  abort(id, reason) {
    const turn = this.#open.get(id);
    if (!turn) return false;
    const isNews = turn.abortedFor === undefined;
    turn.abortedFor ??= reason;
    this.#abort(turn);
    if (isNews) this.#tasks.get(turn.sessionKey ?? "")?.watcher();
    return isNews;
  }

  /** @param {OpenClaw.AgentEvent} event */
  observe(event) {
    const { runId, stream, data } = event;
    const phase = stream === "lifecycle" ? data.phase : undefined;
    const turn = this.#running.get(runId) ?? this.#begin(event, phase);
    if (!turn) return;
    turn.observe(event);
    if (phase === "start" || data.phase === "retrying") clearTimeout(this.#graces.get(runId));

    if (phase === "end" || (phase === "error" && (data.executionSettled || data.fallbackExhaustedFailure || data.aborted))) {
      this.#finish(runId, turn, turn.ending(data));
    } else if (phase === "error") {
      clearTimeout(this.#graces.get(runId));
      this.#graces.set(runId, setTimeout(() => this.#finish(runId, turn, turn.ending(data)), retryGraceMs).unref());
    } else {
      if (turn.abortedFor) this.#abort(turn); // a run cannot be aborted while it is queued or between attempts
      this.#tasks.get(turn.sessionKey ?? "")?.watcher();
    }
  }

  /**
   * Returns the turn of a run that an event begins. A run that fails before its first attempt has only its error.
   * @param {OpenClaw.AgentEvent} event
   * @param {string | undefined} phase
   */
  #begin({ runId, agentId, sessionKey }, phase) {
    const endings = this.#ended.get(runId) ?? 0;
    const agent = agentId ?? /^agent:([^:]+):/.exec(sessionKey ?? "")?.[1];
    const begins = phase === "start" || ((phase === "error" || phase === "end") && endings === 0);
    if (!agent || !begins) return undefined;

    let turn = this.#tasks.get(sessionKey ?? "")?.turn;
    if (!turn) {
      if (phase === "start") this.#supersede(agent, sessionKey);
      // The sidecar never reopens a turn, so a run that starts again gets a new id.
      const id = encodeURI(runId.toWellFormed()).slice(-180) + (endings > 0 ? `.${endings + 1}` : "");
      turn = new Turn({ id, agent, sessionKey }, this.#send);
      this.#open.set(id, turn);
      // The task may be running elsewhere by now: this run was queued, resumed after a crash, or woken by a late result.
      if (taskSession.test(sessionKey ?? "")) turn.abortedFor = "the attempt at its task is over";
    }
    this.#running.set(runId, turn);
    return turn;
  }

  /**
   * A session has one run at a time, so an older one has ended unseen. Aborting it would hit the new one.
   * @param {string} agent
   * @param {string | undefined} sessionKey
   */
  #supersede(agent, sessionKey) {
    for (const [runId, older] of this.#running) {
      if (sessionKey && older.sessionKey === sessionKey && older.agent === agent) {
        this.#finish(runId, older, { outcome: "aborted", error: "a newer turn has taken its session" });
      }
    }
  }

  /**
   * @param {string} runId
   * @param {Turn} turn
   * @param {Ending} ending
   */
  #finish(runId, turn, ending) {
    clearTimeout(this.#graces.get(runId));
    this.#graces.delete(runId);
    this.#running.delete(runId);
    this.#ended.set(runId, (this.#ended.get(runId) ?? 0) + 1);
    if (this.#ended.size > maxRemembered) this.#ended.delete(this.#ended.keys().next().value ?? "");

    const task = this.#tasks.get(turn.sessionKey ?? "");
    if (task) task.watcher(ending);
    else if (this.#open.has(turn.id)) this.close(turn, ending);
  }
}
