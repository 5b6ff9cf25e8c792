// Counts what one turn uses, each token once. Every harness tells that in its own way.

import { Transcript } from "./claude.js";
import { modelName, usageOf } from "./facts.js";

/** @import { Usage } from "./facts.js" */

export class Meter {
  /** Whether any usage has come. If none has, its harness names only a total, after the run. */
  hasCounted = false;
  /** @type {Promise<unknown>} settles once a CLI's attempt that has ended is counted */
  settled = Promise.resolve();

  #calls = 0;
  #attemptBeganAt = Date.now();
  /** @type {Transcript | undefined} */
  #transcript;
  #hasNewReply = false;
  #report;
  #onSubAgentTool;

  /**
   * @param {(result: {call: string, model?: string, usage: Usage}) => void} report
   * @param {(tool: OpenClaw.EventData) => void} onSubAgentTool is for those that only a CLI's transcript has
   */
  constructor(report, onSubAgentTool) {
    this.#report = report;
    this.#onSubAgentTool = onSubAgentTool;
  }

  /**
   * @param {OpenClaw.AgentEvent} event
   * @param {string | undefined} harness
   * @param {string | undefined} model that the turn is calling
   */
  observe({ stream, data }, harness, model) {
    const endsCall = stream === "model.call.completed" || stream === "model.call.error";
    if (harness === "claude-cli") {
      if (stream === "model.call.started") this.#attemptBeganAt = Date.now();
      else if (stream === "tool" && data.toolCallId) this.#follow(data.toolCallId, model);
      else if (endsCall) this.#endAttempt(model, data.usage ?? {});
    } else if (endsCall) {
      this.count(modelName(data), usageOf(data.usage ?? {}));
    } else if (harness === "codex" && stream === "usage") {
      this.#onCodexUsage(model, data);
    }
  }

  /**
   * OpenClaw's own ids of calls begin again with each attempt, so they would hide usage.
   * @param {string | undefined} model
   * @param {Usage | undefined} usage
   */
  count(model, usage) {
    if (!usage) return;
    this.hasCounted = true;
    this.#report({ call: `usage ${++this.#calls}`, model, usage });
  }

  /** Stops reading, if the run has ended with no word of its attempt's end. */
  close() {
    this.#endAttempt(undefined, {});
  }

  /**
   * A run with no tool call makes one model call, and OpenClaw's total is right for that.
   * @param {string} call
   * @param {string | undefined} model
   */
  #follow(call, model) {
    const provider = model?.split("/")[0];
    this.#transcript ??= new Transcript(call, this.#attemptBeganAt, {
      count: (name, usage) => this.count(modelName({ provider, model: name }), usage),
      onSubAgentTool: this.#onSubAgentTool,
    });
  }

  /**
   * @param {string | undefined} model
   * @param {OpenClaw.Usage} total
   */
  #endAttempt(model, total) {
    const transcript = this.#transcript;
    this.#transcript = undefined;
    this.settled = Promise.all([this.settled, transcript?.close()])
      .then(() => this.count(model, usageOf(total, transcript?.total)));
  }

  /**
   * Codex repeats the counts of its last call at will. They are new once the run's output has grown.
   * @param {string | undefined} model
   * @param {OpenClaw.EventData} data
   */
  #onCodexUsage(model, { outputTokens, inputTokens, activeContextTokens = 0, cachedInputTokens = 0, cacheWriteInputTokens = 0 }) {
    if (outputTokens) this.#hasNewReply = true;
    if (inputTokens === undefined || !this.#hasNewReply) return;
    this.#hasNewReply = false;
    this.count(model, usageOf({
      input: inputTokens - cachedInputTokens - cacheWriteInputTokens, output: activeContextTokens - inputTokens,
      cacheRead: cachedInputTokens, cacheWrite: cacheWriteInputTokens,
    }));
  }
}
