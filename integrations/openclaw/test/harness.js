// Stand-ins for the gateway and the sidecar. The events have the shapes that OpenClaw 2026.9.6 gives them.

import { mkdtemp, rm } from "node:fs/promises";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { Service } from "../service.js";

/** @typedef {[stream: string, data: OpenClaw.EventData]} Event */

/** @type {Event} */
export const started = ["lifecycle", { phase: "start" }];
/** @type {Event} */
export const aborted = ["lifecycle", { phase: "error", error: "agent run aborted", aborted: true, executionSettled: true }];

/** @type {(text: string) => Event} */
export const ended = (text) => ["lifecycle", { phase: "end", executionSettled: true, terminalReply: { text } }];

/** @type {(text: string) => Event[]} */
export const answered = (text) => [["assistant", { text, delta: text }], ended(text)];

/** @type {(harnessId: string) => Event} */
export const prepared = (harnessId) => ["harness.run.started", { harnessId, provider: "fake", model: "m1" }];

/** @type {(id: string, name?: string, args?: OpenClaw.EventData["args"]) => Event} */
export const tool = (toolCallId, name = "exec", args = { command: "ls" }) => ["tool", { phase: "start", name, toolCallId, args }];

/** @type {(id: string, text?: string, details?: object) => Event} */
export const result = (toolCallId, text = "a.txt", details = {}) => [
  "tool",
  { phase: "result", name: "exec", toolCallId, result: { content: [{ text }], details: { durationMs: 7, ...details } } },
];

/** @type {Event} */
export const billed = ["model.call.completed", { provider: "fake", model: "m1", usage: { input: 8, cacheRead: 2, output: 5 } }];

/** @type {(failoverReason: string, error: string) => Event} */
export const refused = (failoverReason, error) => [
  "lifecycle",
  { phase: "finishing", error, errorObservation: { provider: "fake", model: "m1", failoverReason } },
];

/** @type {(error: string) => Event} */
export const failed = (error) => ["lifecycle", { phase: "error", error, executionSettled: true }];

/**
 * Polls for something that has to happen, and returns it.
 * @template T
 * @param {() => T} look
 */
export async function until(look) {
  for (const giveUp = Date.now() + 60_000; Date.now() < giveUp; await sleep(10)) {
    const found = look();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${look}`);
}

/** A sidecar that keeps what it is sent, on a real socket. */
class FakeSidecar {
  id = "first";
  agents = ["main", "ops"];
  /** @type {{agent: string, turn: string, reason: string}[]} */
  abort = [];
  /** @type {{turn: string, text: string}[]} for the next reply to a result */
  nudge = [];
  /** @type {Record<string, object[]>} the replies to each agent's next claims */
  claims = { main: [], ops: [] };
  /** @type {Record<string, [status: number, reply: object][]>} replies that come first, by path */
  canned = {};
  /** @type {{path: string, body: any}[]} those that it has accepted */
  requests = [];
  server = http.createServer(async (request, response) => {
    const path = decodeURIComponent(request.url ?? "").replace("/api/v1", "");
    const body = /** @type {any} */ (request.method === "POST" ? await json(request) : {});
    const [status, reply] = this.canned[path]?.shift() ?? this.#answer(path, body);
    if (body.wait_seconds) await sleep(20);
    response.writeHead(status).end(JSON.stringify(reply));
  });

  /** @returns {any[]} */
  get reports() {
    return this.requests.flatMap(({ body }) => body.reports ?? []);
  }

  /** @param {string} path */
  sentTo(path) {
    return this.requests.find((request) => request.path === path)?.body;
  }

  /**
   * @param {string} path
   * @param {{reports?: {agent: string, event: string, text?: string}[]}} body
   * @returns {[number, object]}
   */
  #answer(path, body) {
    if (body.reports?.some(({ agent }) => !this.agents.includes(agent))) return [403, { code: "not_served" }];
    if (body.reports?.some(({ text }) => text === "refuse me")) return [400, { code: "invalid" }];
    this.requests.push({ path, body });
    if (path === "/sidecar") return [200, { agents: this.agents }];
    const nudge = body.reports?.some(({ event }) => event === "result") ? this.nudge.splice(0) : [];
    if (path === "/activity") return [200, { sidecar: this.id, abort: this.abort, nudge }];
    if (path.endsWith("/claim")) return [200, this.claims[path.split("/")[2]].shift() ?? { task: null }];
    return path.includes("/model?") ? [400, { code: "invalid" }] : [204, {}];
  }
}

/**
 * Starts the plugin's service between the two.
 * @param {import("node:test").TestContext} t
 * @param {{tasks?: boolean, slots?: number, listen?: boolean}} [options]
 */
export async function start(t, { tasks, slots = 8, listen = true } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "lubdub-"));
  const socket = join(folder, "s");
  const sidecar = new FakeSidecar();
  const serve = () => new Promise((resolve) => sidecar.server.listen(socket, () => resolve(undefined)));
  if (listen) await serve();

  const gateway = {
    /** @type {string[]} */ logged: [],
    /** @type {OpenClaw.RunRequest[]} */ runs: [],
    /** @type {(string | undefined)[]} */ aborts: [],
    /** @type {string[]} */ steered: [],
    draining: false,
    /** @type {Error | undefined} */ refusal: undefined,
  };
  const service = new Service({
    log: { info: (line) => gateway.logged.push(line), warn: (line) => gateway.logged.push(line) },
    agents: () => ["main", "ops"],
    slots: () => slots,
    isDraining: () => gateway.draining,
    run: async (request) => (gateway.refusal ? Promise.reject(gateway.refusal) : gateway.runs.push(request)),
    abort: ({ sessionKey }) => void gateway.aborts.push(sessionKey),
    steer: (_session, text) => void gateway.steered.push(text),
    settled: async () => {},
  }, { socket, tasks });
  service.takeTasks();
  t.after(async () => {
    await service.stop();
    sidecar.server.close();
    sidecar.server.closeAllConnections();
    await rm(folder, { recursive: true });
  });

  /**
   * @param {{idempotencyKey: string, sessionKey: string}} run
   * @param {Event[]} events
   */
  function emit({ idempotencyKey: runId, sessionKey }, ...events) {
    for (const [stream, data] of events) service.observe({ runId, sessionKey, stream, data });
  }
  return { sidecar, gateway, service, emit, serve };
}
