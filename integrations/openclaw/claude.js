// Follows Claude Code's transcript of a run on the claude-cli backend. OpenClaw tells nothing of that run's sub-agents,
// and names only a part of its usage, and only at its end: too late for a budget.

import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";

import { usageOf } from "./facts.js";
import { pause } from "./sidecar.js";

/**
 * @typedef {object} Listener
 * @property {(model: string, usage: import("./facts.js").Usage | undefined) => void} count
 * @property {(tool: OpenClaw.EventData) => void} onSubAgentTool
 */

const readEveryMs = 500;
/** Claude Code writes its transcript a moment late. */
const lagMs = 200;
/** A CLI that runs on another machine has no transcript here. */
const maxSearches = 20;
/** The file of a long session is large, and a run that has just made its first call is at its end. */
const tailBytes = 8 << 20;

export class Transcript {
  /** @type {Required<Omit<OpenClaw.Usage, "cost">>} all that it has counted */
  total = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0 };

  /** @type {Map<string, number>} how far each file has been read */
  #offsets = new Map();
  /** @type {Map<string, OpenClaw.Usage>} by reply, since each block of a reply has a line with its usage so far */
  #counted = new Map();
  /** @type {string | undefined} */
  #file;
  #searches = 0;
  #closing = false;
  #following;
  #call;
  #since;
  #listener;

  /**
   * @param {string} call the id of the run's first tool call, by which its file is found
   * @param {number} since when the run began
   * @param {Listener} listener
   */
  constructor(call, since, listener) {
    this.#call = call;
    this.#since = since;
    this.#listener = listener;
    this.#following = this.#follow();
  }

  /** Reads what is left. */
  close() {
    this.#closing = true;
    return this.#following;
  }

  async #follow() {
    for (let isLast = false; !isLast; ) {
      isLast = this.#closing;
      await pause(isLast ? lagMs : readEveryMs);
      await this.#read().catch(() => {}); // the next read goes on from there, and OpenClaw's own total makes up for the last
    }
  }

  async #read() {
    if (!this.#file && this.#searches++ < maxSearches) this.#file = await this.#search();
    if (!this.#file) return;
    for (const entry of await this.#newEntries(this.#file)) this.#take(entry, false);
    for (const file of await this.#recentIn(join(this.#file.replace(/\.jsonl$/, ""), "subagents"), true)) {
      for (const entry of await this.#newEntries(file)) this.#take(entry, true);
    }
  }

  async #search() {
    const projects = join(process.env.CLAUDE_CONFIG_DIR ?? join(homedir(), ".claude"), "projects");
    for (const project of await readdir(projects)) {
      for (const file of await this.#recentIn(join(projects, project), false)) {
        const start = Math.max(0, (await stat(file)).size - tailBytes);
        if (!(await buffer(createReadStream(file, { start }))).includes(`"id":${JSON.stringify(this.#call)}`)) continue;
        this.#offsets.set(file, start);
        return file;
      }
    }
    return undefined;
  }

  /**
   * @param {string} folder
   * @param {boolean} recursive
   */
  async #recentIn(folder, recursive) {
    const names = await readdir(folder, { recursive }).catch(() => []);
    const files = names.filter((name) => name.endsWith(".jsonl")).map((name) => join(folder, name));
    const changed = await Promise.all(files.map((file) => stat(file).then(({ mtimeMs }) => mtimeMs, () => 0)));
    return files.filter((_, i) => changed[i] >= this.#since);
  }

  /**
   * @param {string} file
   * @returns {Promise<any[]>}
   */
  async #newEntries(file) {
    const start = this.#offsets.get(file) ?? 0;
    const bytes = await buffer(createReadStream(file, { start }));
    const whole = bytes.lastIndexOf("\n") + 1;
    this.#offsets.set(file, start + whole);
    return bytes.toString("utf8", 0, whole).split("\n").flatMap((line) => {
      try {
        const entry = JSON.parse(line);
        return entry.message && Date.parse(entry.timestamp) >= this.#since ? [entry.message] : [];
      } catch {
        return []; // the tail may begin within a line
      }
    });
  }

  /**
   * @param {any} message in the form of Anthropic's Messages API
   * @param {boolean} isSubAgents
   */
  #take({ id, model, usage, content }, isSubAgents) {
    if (usage) {
      const soFar = {
        input: usage.input_tokens, output: usage.output_tokens,
        cacheRead: usage.cache_read_input_tokens, cacheWrite: usage.cache_creation_input_tokens,
      };
      const more = usageOf(soFar, this.#counted.get(id));
      if (more) {
        this.#counted.set(id, soFar);
        this.total.input += more.input;
        this.total.cacheRead += more.cached;
        this.total.cacheWrite += more.cache_write;
        this.total.output += more.output;
        this.#listener.count(model, more);
      }
    }
    for (const block of isSubAgents && Array.isArray(content) ? content : []) {
      if (block.type === "tool_use") {
        this.#listener.onSubAgentTool({ phase: "start", toolCallId: block.id, name: block.name, args: block.input });
      } else if (block.type === "tool_result") {
        const { tool_use_id: toolCallId, content: result, is_error: isError } = block;
        this.#listener.onSubAgentTool({ phase: "result", toolCallId, result, isError });
      }
    }
  }
}
