// Makes the reports of one turn from OpenClaw's events. No prompt, argument or result is in them.

import { createHash } from "node:crypto";

import { modelName, refusalIn } from "./refusal.js";

/** @import { Refusal } from "./refusal.js" */

/**
 * A report of POST /api/v1/activity, with the time from which its age is counted.
 * @typedef {{agent: string, turn: string, at: number, event: string, [field: string]: unknown}} Report
 */

/**
 * How a run of OpenClaw's ended.
 * @typedef {object} Ending
 * @property {"ok" | "error" | "aborted"} outcome
 * @property {string} [error]
 * @property {Refusal} [refusal]
 * @property {string} [reply] missing if only its start is known
 * @property {boolean} [yielded] another run will carry on, once its sub-agents have answered
 */

/** @type {Record<string, string | undefined>} tools that only wait, and what for */
const waitingTools = { ask_user: "a person's answer", agents_wait: "its sub-agents" };

const outputEveryMs = 1000;
// Well over what the sidecar keeps, which masks first: a key that was cut here would escape that.
const maxErrorLength = 8000;
const maxExpectSeconds = 7 * 24 * 3600;

export class Turn {
  /** @type {Refusal | undefined} the vendor's last word, until the turn tries again */
  refusal;
  /** @type {string | undefined} why lubdub has ended it */
  abortedFor;

  /** @type {Map<string, Report>} the start, and each call or wait that is open */
  #standing = new Map();
  /** @type {Set<string>} */
  #tools = new Set();
  /** @type {string | undefined} */
  #model;
  #reportedAt = 0;
  #tokens = 0;
  #text = "";
  #send;

  /**
   * @param {{id: string, agent: string, sessionKey?: string, task?: string, token?: number}} identity
   * @param {(report: Report) => void} send
   */
  constructor({ id, agent, sessionKey, task, token }, send) {
    this.id = id;
    this.agent = agent;
    this.sessionKey = sessionKey;
    /** @type {string | undefined} */
    this.sessionId = undefined;
    this.#send = send;
    this.#standing.set("start", this.#report("start", { task, token }));
  }

  /** Returns the reports that bring a sidecar which knows nothing of the turn up to date. */
  replay() {
    return [...this.#standing.values(), this.#make("output", {}, this.#reportedAt)];
  }

  /**
   * Says that the turn cannot go on by itself, until its next call.
   * @param {string} what
   * @param {string} [call]
   */
  waitFor(what, call) {
    this.#standing.set("wait", this.#report("wait", { call, for: what }));
  }

  /** @param {OpenClaw.AgentEvent} event */
  observe({ stream, data, sessionId }) {
    this.sessionId = sessionId ?? this.sessionId;
    if (stream === "lifecycle") this.#onLifecycle(data);
    else if (stream === "tool" && data.phase === "start") this.#beginTool(data);
    else if (stream === "tool" && data.phase === "result") this.#endTool(data);
    else if (stream === "run_status" && data.phase === "retrying") this.#onRetry(data);
    else if (stream === "execution" && data.approval) this.#onApproval(data.approval.id, data.approval.state === "pending");
    else this.#onOutput(stream, data);
  }

  /** @param {string | undefined} model that a call has just been made to */
  nameModel(model) {
    if (!model || model === this.#model || this.refusal) return;
    this.#model = model;
    if (this.#tools.size === 0) this.#beginModel();
  }

  /**
   * @param {OpenClaw.EventData} data of the lifecycle event that ends a run
   * @returns {Ending}
   */
  ending(data) {
    const failed = data.phase === "error" || data.stopReason === "error" || Boolean(data.error || this.refusal);
    if (data.aborted || (failed && this.abortedFor)) {
      return { outcome: "aborted", error: this.abortedFor ?? data.error ?? `OpenClaw ended it (${data.stopReason})` };
    }
    if (failed) return { outcome: "error", error: data.error ?? "the run failed", refusal: this.refusal };
    return { outcome: "ok", reply: wholeReply(data.terminalReply?.text ?? "", this.#text), yielded: data.yielded };
  }

  /** @param {Ending} ending */
  end({ outcome, error }) {
    this.#report("end", { outcome, error: error?.slice(0, maxErrorLength), tokens: this.#tokens });
  }

  /** @param {OpenClaw.EventData} data */
  #onLifecycle(data) {
    switch (data.phase) {
      case "start": // of each attempt, which may be at another model
        for (const toolCallId of this.#tools) this.#endCall(toolCallId, { outcome: "aborted" });
        this.refusal = this.#model = undefined;
        return this.#beginModel();
      case "model":
        return this.nameModel(modelName(data));
      case "waiting-approval":
      case "approval-resolved":
        return this.#onApproval(data.approvalId, data.phase === "waiting-approval");
      default:
        if (!this.refusal) this.#refuse(refusalIn(data)); // the run's end repeats its last attempt's error
    }
  }

  /** @param {Refusal | undefined} refusal */
  #refuse(refusal) {
    this.refusal = refusal;
    if (refusal) this.#standing.set("model", this.#report("refused", refusal));
  }

  /** @param {OpenClaw.EventData} data */
  #onRetry({ delayMs = 0 }) {
    const seconds = delayMs / 1000;
    if (this.refusal && seconds > (this.refusal.retry_after_seconds ?? 0)) {
      this.#refuse({ ...this.refusal, retry_after_seconds: seconds });
    }
  }

  // A turn that is in no tool is in a model call. That holds for every harness, and only some announce their calls.
  #beginModel() {
    this.#standing.delete("wait");
    this.#standing.set("model", this.#report("model", { model: this.#model }));
  }

  /** @param {OpenClaw.EventData} data */
  #beginTool({ name: tool = "", toolCallId: call = "", args }) {
    const waitsFor = waitingTools[tool];
    const report = waitsFor
      ? this.#report("wait", { call, for: waitsFor })
      : this.#report("tool", { call, tool, digest: digest(args), expect_seconds: ownTimeout(args) });
    this.#tools.add(call);
    this.#standing.delete("model");
    this.#standing.set(`call ${call}`, report);
  }

  /** @param {OpenClaw.EventData} data */
  #endTool({ toolCallId = "", result, isError }) {
    // Only the content is what the model sees. The details have durations and pids, which would hide every loop.
    this.#endCall(toolCallId, { outcome: isError ? "error" : "ok", digest: digest(result?.content ?? result) });
    if (this.#tools.size === 0) this.#beginModel();
  }

  /**
   * @param {string} call
   * @param {object} fields
   */
  #endCall(call, fields) {
    this.#tools.delete(call);
    this.#standing.delete(`call ${call}`);
    this.#report("result", { call, ...fields });
  }

  /**
   * @param {string | undefined} id
   * @param {boolean} pending
   */
  #onApproval(id, pending) {
    const call = `approval ${id}`;
    if (pending) return this.waitFor("a person's approval", call);
    this.#standing.delete("wait");
    this.#report("result", { call });
  }

  /**
   * @param {string} stream
   * @param {OpenClaw.EventData} data
   */
  #onOutput(stream, { text, outputTokens }) {
    if (stream === "assistant" && text) this.#text = text;
    if (stream === "usage" && Number.isSafeInteger(outputTokens)) this.#tokens = Number(outputTokens);
    if (performance.now() - this.#reportedAt >= outputEveryMs) this.#report("output", {});
  }

  /**
   * @param {string} event
   * @param {object} fields
   */
  #report(event, fields) {
    this.#reportedAt = performance.now();
    const report = this.#make(event, fields, this.#reportedAt);
    this.#send(report);
    return report;
  }

  /**
   * @param {string} event
   * @param {object} fields
   * @param {number} at
   * @returns {Report}
   */
  #make(event, fields, at) {
    return { agent: this.agent, turn: this.id, event, at, ...fields };
  }
}

/** @param {unknown} value */
function digest(value) {
  return value === undefined ? undefined : createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 16);
}

/** @param {OpenClaw.EventData["args"]} args */
function ownTimeout(args) {
  const seconds = Number(args?.timeoutSeconds ?? Number(args?.timeoutMs) / 1000);
  return seconds > 0 ? Math.min(seconds, maxExpectSeconds) : undefined;
}

/**
 * OpenClaw cuts the reply that it gives with a run's end to 4,096 characters. The streamed text is whole.
 * @param {string} final
 * @param {string} streamed
 */
function wholeReply(final, streamed) {
  if (!final.endsWith("…") || streamed.length === final.length) return final;
  if (streamed.length > final.length) return streamed.trim();
  return final.length < 4000 ? final : undefined; // not 4,096, since white space before the cut is dropped
}
