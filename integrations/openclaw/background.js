// Keeps what a task's run has left behind in OpenClaw's exec tool: commands that still run, and those that await approval.

import { ownTimeout } from "./facts.js";

/** OpenClaw's default, for an approval that does not say when it expires. */
const approvalMs = 30 * 60_000;

export class Background {
  /** A command has ended since the latest model call began. */
  hasNews = false;

  /** @type {Map<string, number | undefined>} the timeout of each call of exec that is open */
  #timeouts = new Map();
  /** @type {Map<number, number | undefined>} the same, by the pid of each command */
  #commands = new Map();
  #approvalUntil = 0;

  /** @param {OpenClaw.AgentEvent} event */
  observe({ stream, data: { phase, name, toolCallId = "", args, result } }) {
    const isStart = stream === "lifecycle" && phase === "start";
    if (isStart) this.#approvalUntil = 0; // OpenClaw tells of the decision in a new run
    if (isStart || (stream === "tool" && phase === "result")) {
      this.#forgetEnded();
      this.hasNews = false;
    }
    if (stream !== "tool" || (name !== "exec" && name !== "mcp__openclaw__exec")) return;
    if (phase === "start") this.#timeouts.set(toolCallId, ownTimeout(args));
    if (phase !== "result" || !this.#timeouts.has(toolCallId)) return;
    const { status, pid = 0, expiresAtMs } = /** @type {OpenClaw.OwnResult | undefined} */ (result)?.details ?? {};
    if (status === "running" && pid > 1) this.#commands.set(pid, this.#timeouts.get(toolCallId));
    if (status === "approval-pending") this.#approvalUntil = expiresAtMs ?? Date.now() + approvalMs;
    this.#timeouts.delete(toolCallId);
  }

  /**
   * Says what is still to come, as a report does. Ask often, since a pid is used again.
   * @returns {{event: "tool" | "wait", [field: string]: unknown} | undefined}
   */
  awaited() {
    this.#forgetEnded();
    if (this.#commands.size > 0) {
      const longest = Math.max(...[...this.#commands.values()].map((seconds) => seconds ?? 0));
      return { event: "tool", tool: "exec, in the background", expect_seconds: longest || undefined };
    }
    return Date.now() < this.#approvalUntil ? { event: "wait", for: "a person's approval" } : undefined;
  }

  /** Ends the commands. Each has a process group of its own, where the system has those. */
  end() {
    for (const pid of this.#commands.keys()) if (!signal(-pid, "SIGTERM")) signal(pid, "SIGTERM");
    this.#commands.clear();
  }

  #forgetEnded() {
    for (const pid of this.#commands.keys()) if (!signal(pid, 0)) this.hasNews = this.#commands.delete(pid);
  }
}

/**
 * @param {number} pid
 * @param {NodeJS.Signals | 0} name
 */
function signal(pid, name) {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}
