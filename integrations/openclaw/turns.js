// Keeps the gateway's runs and open turns, and gives each event to its own.

import { modelName, usageOf } from "./facts.js";
import { Turn } from "./turn.js";

/** @import { Gateway } from "./service.js" */
/** @import { Ending, Report } from "./turn.js" */

/**
 * A turn is one run, but that of a task lasts through all the runs in its session.
 * @typedef {object} Run
 * @property {string} id
 * @property {Turn} turn
 * @property {string} [sessionKey]
 * @property {string} [sessionId]
 * @property {boolean} [started] its session is its own, so an abort of that hits no other run
 * @property {boolean} [hasLifecycle] its end will be announced
 * @property {boolean} [isChore] OpenClaw has started it for its own ends, so its reply is no result
 * @property {boolean} [isOneCall] it is a compaction's, which has no events but those of its model call
 * @property {boolean} [isEnding]
 * @property {NodeJS.Timeout} [grace] ends it, unless it goes on
 */

/**
 * Follows the turn of a task.
 * @typedef {object} Watcher
 * @property {(event?: OpenClaw.AgentEvent) => void} onEvent has none for an abort
 * @property {(ending: Ending | undefined) => void} onRunEnd has none for a chore
 */

/** Each attempt at a task has a session to itself, named so. */
const taskSession = /^agent:[^:]+:lubdub:/;

/** OpenClaw itself waits this long for a retry after an error that does not say whether it is final. */
const graceMs = 15_000;
const maxRemembered = 4096;
const attemptIsOver = "the attempt at its task is over";

export class Turns {
  /** @type {Map<string, Turn>} */
  #open = new Map();
  /** @type {Map<string, Run>} */
  #runs = new Map();
  /** @type {Map<string, {count: number, run: Run}>} how often each recent run has ended, and how it last stood */
  #ended = new Map();
  /** @type {Map<string, {turn: Turn, watcher: Watcher}>} by session */
  #tasks = new Map();
  /** @type {Map<string, Turn>} the turn that each sub-agent's session works for */
  #parents = new Map();
  #send;
  #gateway;

  /**
   * @param {(report: Report) => void} send
   * @param {Pick<Gateway, "abort" | "steer" | "settled">} gateway
   */
  constructor(send, gateway) {
    this.#send = send;
    this.#gateway = gateway;
  }

  get all() {
    return [...this.#open.values()];
  }

  /** @param {string | undefined} runId */
  ofRun(runId = "") {
    return this.#runs.get(runId)?.turn;
  }

  /** @param {Turn} turn */
  runsOf(turn) {
    return [...this.#runs.values()].filter((run) => run.turn === turn);
  }

  /** @param {Turn} turn */
  childrenOf(turn) {
    return this.all.filter(({ parent }) => parent === turn);
  }

  /**
   * Opens the turn of a task, which lasts until it is closed.
   * @param {{id: string, agent: string, task: string, token: number}} identity
   * @param {Watcher} watcher
   */
  openTask(identity, watcher) {
    const sessionKey = `agent:${identity.agent}:lubdub:${identity.id}`;
    const turn = new Turn(identity, this.#send);
    this.#open.set(turn.id, turn);
    this.#tasks.set(sessionKey, { turn, watcher });
    return { turn, sessionKey };
  }

  /**
   * @param {Turn} turn
   * @param {Ending} ending
   */
  close(turn, ending) {
    if (!this.#open.delete(turn.id)) return;
    for (const [key, task] of this.#tasks) if (task.turn === turn) this.#tasks.delete(key);
    for (const [key, parent] of this.#parents) if (parent === turn) this.#parents.delete(key);
    if (turn.parent) turn.parent.hasNews = true;
    turn.end(ending);
    if (!turn.task) return;
    // The task may be tried again, and nothing of this attempt is to work beside that.
    turn.abortedFor ??= attemptIsOver;
    for (const child of this.childrenOf(turn)) this.abort(child.id, turn.abortedFor);
  }

  /**
   * @param {string} id of a turn
   * @param {string} reason
   * @param {boolean} [loop]
   * @returns {boolean} whether that is news
   */
  abort(id, reason, loop = false) {
    const turn = this.#open.get(id);
    if (!turn) return false;
    const isNews = turn.abortedFor === undefined;
    if (isNews) Object.assign(turn, { abortedFor: reason, looped: loop });
    for (const run of this.runsOf(turn)) this.#abortRun(run);
    if (isNews) [...this.#tasks.values()].find((task) => task.turn === turn)?.watcher.onEvent();
    return isNews;
  }

  /**
   * Codex takes a message in the middle of a run. The other harnesses fetch it with a tool call.
   * @param {string} id of a turn
   * @param {string} text
   */
  nudge(id, text) {
    const turn = this.#open.get(id);
    if (turn?.harness === "codex") this.runsOf(turn).forEach((run) => run.started && this.#gateway.steer(run, text));
    else if (turn) turn.nudge = text;
  }

  /**
   * Opens the turn of a sub-agent. All that work for a task are its children, since one that yields to its own ends.
   * @param {{runId: string, sessionKey: string, requester?: string}} child
   */
  spawn({ runId, sessionKey, requester = "" }) {
    const above = this.#parents.get(requester);
    const parent = this.#tasks.get(requester)?.turn ?? (above?.task ? above : this.#startedIn(requester)?.turn);
    if (parent) this.#parents.set(sessionKey, parent);
    this.observe({ runId, sessionKey, stream: "spawned", data: {} });
    const turn = this.ofRun(runId);
    if (turn) turn.parent ??= parent;
  }

  /**
   * Ends a task's or a sub-agent's run that has failed so early that it has had no event.
   * @param {string} runId
   * @param {string} error
   */
  fail(runId, error) {
    const run = this.#runs.get(runId);
    if (run && !run.hasLifecycle) void this.#end(run, { phase: "error", error });
  }

  /** @param {OpenClaw.AgentEvent} event */
  observe(event) {
    const { runId, stream, data } = event;
    if (stream === "model.usage") return this.#countTotal(event);
    if (runId.startsWith("codex-thread:")) return this.#noteCodexSubAgent(event);
    if (stream === "lifecycle" && data.phase === "start") this.#makeWay(event);
    const run = this.#runs.get(runId) ?? this.#begin(event);
    if (!run) {
      const late = this.#ended.get(runId)?.run.turn;
      return stream.startsWith("model.call.") ? late?.meter.observe(event, late.harness, undefined) : undefined;
    }
    run.sessionKey ??= event.sessionKey;
    run.sessionId = event.sessionId ?? run.sessionId;
    run.hasLifecycle ||= stream === "lifecycle";
    run.isChore ||= data.trigger === "heartbeat" || data.trigger === "memory";
    if (showsStart(event) && !run.isEnding) {
      run.started = true;
      clearTimeout(run.grace);
      run.grace = undefined;
    }
    run.turn.observe(event);
    this.#tasks.get(run.sessionKey ?? "")?.watcher.onEvent(event);
    if (!run.isEnding) this.#followEnd(run, event);
  }

  /**
   * @param {Run} run
   * @param {OpenClaw.AgentEvent} event
   */
  #followEnd(run, { stream, data }) {
    const phase = stream === "lifecycle" ? data.phase : undefined;
    const endsWell = stream.endsWith(".completed") && (data.outcome ?? "completed") === "completed";
    const asEnd = endsWell ? { phase: "end" } : { phase: "error", error: "the run failed" };
    if (phase === "end" || (phase === "error" && (data.executionSettled || data.fallbackExhaustedFailure || data.aborted))) {
      void this.#end(run, data);
    } else if (phase === "error") {
      this.#endUnlessItGoesOn(run, data);
    } else if (run.isOneCall && /^model\.call\.(completed|error)$/.test(stream)) {
      void this.#end(run, asEnd);
    } else if (!run.hasLifecycle && /^harness\.run\.(completed|error)$/.test(stream)) {
      this.#endUnlessItGoesOn(run, asEnd); // such as a CLI's run that only makes up a title
    } else if (run.turn.abortedFor) {
      this.#abortRun(run); // a run cannot be aborted while it is queued or between attempts
    }
  }

  /** @param {Run} run */
  #abortRun(run) {
    if (run.isEnding) return;
    if (run.started) this.#gateway.abort(run);
    else if (!run.grace) this.#endUnlessItGoesOn(run, { aborted: true }); // if it ever starts, it is aborted then
  }

  /**
   * Returns the run that an event begins. One that fails before its first attempt has only its error.
   * @param {OpenClaw.AgentEvent} event
   * @returns {Run | undefined}
   */
  #begin(event) {
    const { runId, agentId, sessionKey = event.deliverySessionKey, stream, data } = event;
    const before = this.#ended.get(runId);
    const phase = stream === "lifecycle" ? data.phase : undefined;
    const isFresh = phase === "start" || stream === "harness.run.started";
    const isAskedFor = stream === "spawned" || stream === "run_status" || data.phase === "runner_entered";
    const begins = isFresh || (!before && (isAskedFor || showsStart(event) || phase === "error" || phase === "end"));
    const agent = agentId ?? /^agent:([^:]+):/.exec(sessionKey ?? "")?.[1];
    if (!agent || !begins) return undefined;

    const isOneCall = runId.includes(":compaction:");
    let turn = isOneCall ? undefined : this.#tasks.get(sessionKey ?? "")?.turn;
    if (!turn) {
      // The sidecar never reopens a turn, so a run that starts again gets a new id.
      const id = encodeURI(runId.toWellFormed()).slice(-180) + (before ? `.${before.count + 1}` : "");
      const parent = isOneCall ? this.#startedIn(sessionKey)?.turn : this.#parents.get(sessionKey ?? "");
      turn = new Turn({ id, agent, parent }, this.#send);
      this.#open.set(id, turn);
      // The task may be running elsewhere by now: this run was queued, resumed after a crash, or woken by a late result.
      if (!isOneCall && taskSession.test(sessionKey ?? "")) turn.abortedFor = attemptIsOver;
      if (before && !before.run.started) turn.abortedFor ??= before.run.turn.abortedFor;
    }
    const run = { id: runId, turn, sessionKey, isOneCall };
    this.#runs.set(runId, run);
    return run;
  }

  /** @param {string | undefined} sessionKey */
  #startedIn(sessionKey) {
    return [...this.#runs.values()].find((run) => run.started && !run.isOneCall && run.sessionKey === sessionKey);
  }

  /**
   * A session has one run at a time, so an older one has ended unseen. Aborting it would hit the new one.
   * @param {OpenClaw.AgentEvent} start
   */
  #makeWay({ runId, sessionKey }) {
    const same = this.#runs.get(runId);
    if (same?.isEnding) this.#forget(same);
    const older = sessionKey?.startsWith("agent:") ? this.#startedIn(sessionKey) : undefined;
    if (older && older.id !== runId && !older.turn.task) {
      void this.#end(older, { aborted: true, error: "a newer turn has taken its session" });
    }
  }

  /**
   * These runs have no end and name no parent, so they are only life for the turns that may be waiting for them.
   * @param {OpenClaw.AgentEvent} event
   */
  #noteCodexSubAgent({ agentId }) {
    for (const turn of this.#open.values()) if (turn.harness === "codex" && turn.agent === agentId) turn.showLife();
  }

  /**
   * A run's total comes after its end, and names only its session.
   * @param {OpenClaw.AgentEvent} event
   */
  #countTotal({ sessionKey, data }) {
    const last = [...this.#ended.values()].map(({ run }) => run).concat([...this.#runs.values()].filter((run) => run.isEnding))
      .findLast((run) => run.sessionKey === sessionKey && !run.isOneCall);
    const meter = last?.turn.meter;
    void meter?.settled.then(() => meter.hasCounted || meter.count(modelName(data), usageOf(data.usage ?? {})));
  }

  /**
   * @param {Run} run
   * @param {OpenClaw.EventData} data
   */
  #endUnlessItGoesOn(run, data) {
    clearTimeout(run.grace);
    run.grace = setTimeout(() => this.#end(run, data), graceMs).unref();
  }

  /**
   * The usage of a run's last call is still on its way when its end is announced.
   * @param {Run} run
   * @param {OpenClaw.EventData} data
   */
  async #end(run, data) {
    if (run.isEnding) return;
    run.isEnding = true;
    clearTimeout(run.grace);
    await this.#gateway.settled();
    run.turn.meter.close();
    await run.turn.meter.settled;
    this.#forget(run);

    const ending = run.turn.endRun(data);
    const task = this.#tasks.get(run.sessionKey ?? "");
    if (task?.turn === run.turn) task.watcher.onRunEnd(run.isChore ? undefined : ending);
    else this.close(run.turn, ending);
  }

  /** @param {Run} run */
  #forget(run) {
    if (this.#runs.get(run.id) !== run) return;
    const count = (this.#ended.get(run.id)?.count ?? 0) + 1;
    this.#runs.delete(run.id);
    this.#ended.delete(run.id);
    this.#ended.set(run.id, { count, run });
    if (this.#ended.size > maxRemembered) this.#ended.delete(this.#ended.keys().next().value ?? "");
  }
}

/**
 * claude-cli has no `start`, and a run that was going on when the plugin was loaded has had its own.
 * @param {OpenClaw.AgentEvent} event
 */
function showsStart({ stream, data }) {
  if (stream === "lifecycle" || stream === "tool") return data.phase === "start";
  return ["harness.run.started", "model.call.started", "assistant"].includes(stream) || data.phase === "retrying";
}
