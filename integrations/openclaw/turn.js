// Makes the reports of one turn from OpenClaw's events.

import { argumentsOf, cut, failureOf, modelName, ownTimeout, textOf, wholeReply } from "./facts.js";
import { Meter } from "./meter.js";

/** @import { Failure } from "./facts.js" */

/**
 * A report of POST /api/v1/activity, with the time from which its age is counted.
 * @typedef {{agent: string, turn: string, at: number, event: string, [field: string]: unknown}} Report
 */

/**
 * How a run of OpenClaw's ended.
 * @typedef {object} Ending
 * @property {"ok" | "error" | "aborted"} outcome
 * @property {string} [error]
 * @property {Failure} [failure] of its last model call
 * @property {string} [reply] missing if only its start is known
 * @property {boolean} [yielded] another run will carry on, once its sub-agents have answered
 * @property {string} [doubt] why its success does not show that the work is done
 */

/** @type {Record<string, string | undefined>} tools that only wait, and what for */
const waitingTools = { ask_user: "a person's answer", AskUserQuestion: "a person's answer", agents_wait: "its sub-agents" };

const outputEveryMs = 1000;
/** OpenClaw notes a stream's bytes every 30 s. A note that follows no other may be a CLI's notice of a retry. */
const streamingWithinMs = 40_000;
/** OpenClaw's own pauses between retries are shorter, so a longer one is the vendor's. */
const longestBackoffSeconds = 60;

export class Turn {
  /** @type {Failure | undefined} of the last model call, until the turn tries again */
  failure;
  /** @type {string | undefined} why lubdub has ended it */
  abortedFor;
  looped = false;
  /** @type {string | undefined} until the model has been told */
  nudge;
  /** @type {string | undefined} what runs it: openclaw, claude-cli, codex or another */
  harness;
  /** @type {Turn | undefined} */
  parent;
  /** A sub-agent has ended since its latest model call began. */
  hasNews = false;
  /** The model has said or called something. */
  hasAnswered = false;

  /** @type {Map<string, Report>} the start, and each call or wait that is open */
  #standing = new Map();
  /** @type {Set<string>} */
  #tools = new Set();
  /** @type {Map<string, boolean>} Codex's commands that have ended, and whether they failed. Their output comes next. */
  #unread = new Map();
  /** @type {string | undefined} the call that stands for what it awaits outside its tools */
  #pause;
  #pauses = 0;
  /** @type {string | undefined} */
  #model;
  /** @type {string | undefined} OpenClaw's name for why a CLI has failed */
  #category;
  #queued = true;
  #attemptAnswered = true;
  #usedTools = false;
  #reportedAt = 0;
  #streamedAt = -Infinity;
  #reply = "";
  #unsaid = "";
  #claim;
  #send;

  /**
   * @param {{id: string, agent: string, task?: string, token?: number, parent?: Turn}} identity
   * @param {(report: Report) => void} send
   */
  constructor({ id, agent, task, token, parent }, send) {
    this.id = id;
    this.agent = agent;
    this.task = task;
    this.parent = parent;
    this.#claim = { task, token };
    this.#send = send;
    this.meter = new Meter((fields) => this.#report("result", fields), (tool) => this.#onTool(tool));
    this.#standing.set("start", this.#report("start", {}));
    this.queue();
  }

  /** Returns the reports that bring a sidecar which knows nothing of the turn up to date. */
  replay() {
    const standing = [...this.#standing.values()];
    return standing.some(({ unseen }) => unseen) ? standing : [...standing, this.#make("output", {}, this.#reportedAt)];
  }

  /** Says that a run has been asked for. Until OpenClaw starts it, a queue cannot be told from a hang. */
  queue() {
    this.#resume();
    this.#queued = true;
    this.#standing.set("model", this.#report("model", { unseen: true }));
  }

  /**
   * Says what the turn awaits, until its model goes on.
   * @param {{event: "tool" | "wait", [field: string]: unknown}} what
   */
  pause({ event, ...fields }) {
    this.#resume();
    this.#pause = `pause ${++this.#pauses}`;
    this.#open(this.#pause, event, fields);
  }

  /**
   * Every stream that is not named here shows life: tools' output, plans, compaction, ACP and Codex's items.
   * @param {OpenClaw.AgentEvent} event
   */
  observe(event) {
    const { stream, data } = event;
    this.meter.observe(event, this.harness, this.#model);
    switch (stream) {
      case "lifecycle":
        return this.#onLifecycle(data);
      case "harness.run.started":
        this.harness = data.harnessId;
        return this.#nameModel(modelName(data));
      case "model.call.started": // claude-cli has one for a whole attempt, and no `start`
        return this.harness === "claude-cli" ? this.#beginAttempt() : this.#nameModel(modelName(data));
      case "model.call.error": // a CLI's words come only with the run's end
        if (this.harness !== "claude-cli" || data.failureKind === "aborted") return;
        this.#category = data.errorCategory;
        return this.#refuse(failureOf("its CLI failed", { failoverReason: data.errorCategory }));
      case "run.progress":
        return this.#onProgress(data);
      case "run_status": // its other phases are steps of preparing
        return data.phase === "retrying" ? this.#onRetry(data) : undefined;
      case "assistant":
      case "thinking":
        return this.#onText(stream, data);
      case "tool":
        if (data.phase === "start") this.#noteAnswer();
        return this.#onTool(data);
      case "execution":
        return data.approval && this.#onApproval(data.approval.id, data.approval.state === "pending");
      case "approval": // `execution` has the same, and also says when it is over
      case "usage":
      case "error":
      case "notice":
      case "fallback":
      case "codex_app_server.lifecycle":
      case "run.execution_phase":
      case "model.call.completed":
      case "harness.run.completed":
      case "harness.run.error":
      case "spawned":
        return;
      default:
        return this.showLife();
    }
  }

  showLife() {
    if (!this.failure && !this.#pause && performance.now() - this.#reportedAt >= outputEveryMs) this.#report("output", {});
  }

  /**
   * @param {OpenClaw.EventData} data of the lifecycle event that ends a run
   * @returns {Ending}
   */
  endRun(data) {
    this.#endTools();
    const streamed = this.#reply;
    this.#reply = "";
    const failed = data.phase === "error" || data.stopReason === "error" || Boolean(data.error || this.failure);
    if (data.aborted || (failed && this.abortedFor)) {
      return { outcome: "aborted", error: this.abortedFor ?? data.error ?? `OpenClaw ended it (${data.stopReason})` };
    }
    if (failed) {
      // The end repeats the last attempt's error, at times with less of what is known about it.
      if (data.error && (this.#category || !this.failure)) {
        this.#refuse(failureOf(data.error, data.errorObservation ?? { failoverReason: this.#category }));
      }
      return { outcome: "error", error: this.failure?.error ?? "the run failed", failure: this.failure };
    }
    const reply = wholeReply(data.terminalReply?.text ?? "", streamed);
    return { outcome: "ok", reply, yielded: data.yielded, doubt: this.#doubt(data, reply) };
  }

  /** @param {Ending} ending */
  end({ outcome, error, failure }) {
    this.#report("end", { outcome, error: error && failureOf(error).error, status: failure?.status });
    this.#standing.clear();
  }

  /**
   * @param {OpenClaw.EventData} data
   * @param {string | undefined} reply
   */
  #doubt({ livenessState, stopReason }, reply) {
    if (livenessState === "blocked" || livenessState === "abandoned") return `OpenClaw ended its run as ${livenessState}`;
    if (stopReason === "length") return "its reply was cut off at the model's limit on output";
    if (!this.hasAnswered) return "no model has answered it";
    return reply === "" && !this.#usedTools ? "its model has neither replied nor called a tool" : undefined;
  }

  /** @param {OpenClaw.EventData} data */
  #onLifecycle(data) {
    switch (data.phase) {
      case "start": // of each attempt, which may be at another model
        if (!this.#attemptAnswered && !this.#queued && !this.failure) this.#refuse(failureOf("its model did not answer"));
        this.#attemptAnswered = false;
        return this.#beginAttempt();
      case "model":
        return this.#nameModel(modelName(data));
      case "waiting-approval":
      case "approval-resolved":
        return this.#onApproval(data.approvalId, data.phase === "waiting-approval");
      case "finishing": // of each attempt
        return data.error && !this.#category ? this.#refuse(failureOf(data.error, data.errorObservation)) : undefined;
      default: // endRun reads `end` and `error`, and a fallback shows as an attempt
    }
  }

  #beginAttempt() {
    this.#endTools();
    this.failure = this.#category = undefined;
    this.hasNews = false;
    this.#beginModel();
  }

  /** @param {string | undefined} model */
  #nameModel(model) {
    if (!model || (model === this.#model && !this.#queued)) return;
    this.#model = model;
    if (!this.failure && this.#tools.size === 0) this.#beginModel();
  }

  // A turn that is in no tool is in a model call. That holds for every harness, and only some announce their calls.
  #beginModel() {
    this.#resume();
    this.#queued = false;
    this.#standing.set("model", this.#report("model", { model: this.#model }));
  }

  /** @param {Failure} failure */
  #refuse(failure) {
    this.failure = { ...failure, model: failure.model ?? this.#model };
    this.#standing.set("model", this.#report("refused", this.failure));
  }

  /** @param {OpenClaw.EventData} data */
  #onRetry({ delayMs = 0, message = "it tries again", reason }) {
    const failure = this.failure ?? failureOf(message, { failoverReason: reason });
    if (delayMs / 1000 > longestBackoffSeconds) this.#refuse({ ...failure, retry_after_seconds: delayMs / 1000 });
    else if (!this.failure) this.#refuse(failure);
  }

  /**
   * Nothing else shows that a model is streaming the arguments of a call.
   * @param {OpenClaw.EventData} data
   */
  #onProgress({ reason }) {
    if (reason !== "model_call:stream_progress") return;
    if (performance.now() - this.#streamedAt < streamingWithinMs) this.showLife();
    this.#streamedAt = performance.now();
  }

  /**
   * @param {string} stream
   * @param {OpenClaw.EventData} data
   */
  #onText(stream, { text, delta = "", completedText, progressTokens }) {
    // Claude Code has answered for now, and holds the run open for a command or a sub-agent.
    if (completedText !== undefined) return this.pause({ event: "tool", tool: "background work", unseen: true });
    if (!text && !delta && !progressTokens) return; // a retry begins by clearing the text
    this.#noteAnswer();
    if (stream === "assistant" && text) this.#reply = text;
    this.#unsaid += delta;
    this.showLife();
  }

  #noteAnswer() {
    for (const call of this.#unread.keys()) this.#endTool(call, undefined); // Codex's hooks can be turned off
    const goesOn = this.failure || this.#pause || this.#queued; // a CLI says no more than this of a retry that works
    this.hasAnswered = this.#attemptAnswered = true;
    this.failure = this.#category = undefined;
    if (goesOn) this.#beginModel();
  }

  /** @param {OpenClaw.EventData} data */
  #onTool({ phase, name = "", toolCallId: call = "", args, result, isError }) {
    if (phase === "start") {
      const tool = name.replace(/^mcp__openclaw__/, "");
      this.#usedTools = true;
      this.#tools.add(call);
      if (waitingTools[tool]) this.#open(call, "wait", { for: waitingTools[tool] });
      else this.#open(call, "tool", { tool, arguments: argumentsOf(tool, args), expect_seconds: ownTimeout(args) });
    } else if (phase !== "result") {
      this.showLife();
    } else if (name === "bash" && textOf(result) === undefined && this.#tools.has(call)) {
      this.#unread.set(call, Boolean(isError));
    } else {
      this.#endTool(call, textOf(result), isError);
    }
  }

  /**
   * @param {string} call
   * @param {string | undefined} text
   * @param {boolean} [isError]
   */
  #endTool(call, text, isError) {
    if (!this.#tools.delete(call)) return;
    this.#close(call, { outcome: isError || this.#unread.get(call) ? "error" : "ok", text: text && cut(text) });
    this.#unread.delete(call);
    if (this.#tools.size > 0 || this.#pause) return;
    this.hasNews = false;
    this.#beginModel();
  }

  #endTools() {
    for (const call of this.#tools) this.#close(call, { outcome: "aborted" });
    this.#tools.clear();
    this.#unread.clear();
  }

  /**
   * @param {string | undefined} id
   * @param {boolean} pending
   */
  #onApproval(id, pending) {
    const call = `approval ${id}`;
    if (pending) return this.#open(call, "wait", { for: "a person's approval" });
    this.#close(call, {});
    if (this.#tools.size === 0 && !this.#pause) this.#beginModel();
  }

  #resume() {
    if (this.#pause) this.#close(this.#pause, {});
    this.#pause = undefined;
  }

  /**
   * @param {string} call
   * @param {"tool" | "wait"} event
   * @param {object} fields
   */
  #open(call, event, fields) {
    this.#standing.delete("model");
    this.#standing.set(`call ${call}`, this.#report(event, { call, ...fields }));
  }

  /**
   * @param {string} call
   * @param {object} fields
   */
  #close(call, fields) {
    if (this.#standing.delete(`call ${call}`)) this.#report("result", { call, ...fields });
  }

  /**
   * Text that the model has streamed goes first.
   * @param {string} event
   * @param {object} fields
   */
  #report(event, fields) {
    this.#reportedAt = performance.now();
    const text = this.#unsaid ? cut(this.#unsaid) : undefined;
    this.#unsaid = "";
    if (text && event !== "output") this.#send(this.#make("output", { text }, this.#reportedAt));
    const report = this.#make(event, event === "output" ? { text } : fields, this.#reportedAt);
    this.#send(report);
    return report;
  }

  /**
   * Each report names the claim and the parent, since a full queue may have dropped the start.
   * @param {string} event
   * @param {object} fields
   * @param {number} at
   * @returns {Report}
   */
  #make(event, fields, at) {
    return { agent: this.agent, turn: this.id, event, at, ...this.#claim, parent: this.parent?.id, ...fields };
  }
}
