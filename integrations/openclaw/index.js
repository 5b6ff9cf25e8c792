// lubdub's plugin for OpenClaw. Only this file calls OpenClaw.

import { availableParallelism } from "node:os";

import { Service } from "./service.js";
import { messageOf } from "./sidecar.js";

/** @import { Gateway } from "./service.js" */

/**
 * OpenClaw loads this module several times, and a hook fires in another copy than the one that has the service.
 * @type {{service?: Service}}
 */
const shared = (/** @type {any} */ (globalThis)[Symbol.for("lubdub")] ??= {});

/** These say when a run is prepared, which harness has it, and what its model calls use. */
const diagnostics = [
  "run.execution_phase", "run.progress", "harness.run.started", "harness.run.completed", "harness.run.error",
  "model.call.started", "model.call.completed", "model.call.error", "model.usage",
];

export default {
  id: "lubdub",
  name: "lubdub",
  description: "Shows lubdub what each agent is doing, and ends the turns that hang or loop.",

  /** @param {OpenClaw.Api} api */
  register(api) {
    /** @type {(() => Promise<void>) | undefined} */
    let stop;
    /** @type {Promise<AbortSignal | undefined>} */
    const ready = new Promise((resolve) => api.on("gateway_start", (_event, { abortSignal }) => resolve(abortSignal)));
    registerHooks(api);
    api.registerService({
      id: "lubdub",
      async start() {
        const socket = api.pluginConfig?.socket ?? process.env.LUBDUB_SOCKET;
        if (socket) stop = await start(api, socket, ready);
        else api.logger.warn("lubdub: LUBDUB_SOCKET is not set, so no turn is watched. Start the gateway with heartbeat-writer.");
      },
      stop: async () => stop?.(),
    });
  },
};

/** @param {OpenClaw.Api} api */
function registerHooks(api) {
  api.on("subagent_spawned", ({ runId, childSessionKey }, { requesterSessionKey }) => {
    shared.service?.turns.spawn({ runId, sessionKey: childSessionKey, requester: requesterSessionKey });
  });
  api.on("subagent_ended", ({ runId, outcome, error }) => {
    if (runId && outcome !== "ok") shared.service?.turns.fail(runId, error ?? `OpenClaw ended it (${outcome})`);
  });

  /** @type {OpenClaw.Middleware} */
  const onResult = async ({ toolCallId, toolName, result, isError }, { runId = "" }) => {
    const failed = isError || Boolean(result.details?.exitCode);
    const text = await shared.service?.finishTool(runId, { toolCallId, name: toolName, result, isError: failed });
    return text ? { result: { ...result, content: [...result.content, { type: "text", text: `\n\n${text}` }] } } : undefined;
  };
  api.registerAgentToolResultMiddleware(onResult, { runtimes: ["openclaw"] });
  api.registerAgentToolResultMiddleware(onResult, { runtimes: ["codex"], matcher: ["exec"] }); // no event has a command's output

  // Only a refusal of a call reaches Claude Code's model. With this hook Codex would start a process for each of its own calls.
  if (!JSON.stringify([api.config.agents, api.config.models]).includes("claude-cli")) return;
  api.on("before_tool_call", async ({ runId }) => {
    const text = shared.service?.turns.ofRun(runId)?.harness === "claude-cli" && (await shared.service.nudgeOf(runId));
    return text ? { block: true, blockReason: `${text} This call was not run. If you need it, make it again.` } : undefined;
  });
}

/**
 * Starts the service, and returns how to stop it.
 * @param {OpenClaw.Api} api
 * @param {string} socket
 * @param {Promise<AbortSignal | undefined>} ready settles when the gateway takes turns, with the signal that it drains
 */
async function start(api, socket, ready) {
  const { onInternalDiagnosticEvent, waitForDiagnosticEventsDrained } = await import("openclaw/plugin-sdk/diagnostic-runtime");
  const { config, events, subagent } = api.runtime;
  /** @type {AbortSignal | undefined} */
  let draining;
  /** @type {OpenClaw.Logger} */
  const log = { info: (text) => api.logger.info(`lubdub: ${text}`), warn: (text) => api.logger.warn(`lubdub: ${text}`) };
  /** @type {Gateway} */
  const gateway = {
    log,
    agents: () => Object.keys(config.current().agents?.entries ?? { main: {} }).map((id) => id.toLowerCase()),
    slots: () => config.current().agents?.defaults?.maxConcurrent ?? Math.max(8, 4 * availableParallelism()),
    isDraining: () => draining?.aborted ?? false,
    run: (request) => subagent.run(request),
    settled: waitForDiagnosticEventsDrained,
    ...controls(log),
  };
  if (config.current().diagnostics?.enabled === false) {
    log.warn("diagnostics.enabled is false, so no usage is counted and no budget holds. Remove that setting.");
  }
  const service = (shared.service = new Service(gateway, { ...api.pluginConfig, socket }));
  const subscriptions = [
    events.onAgentEvent((event) => service.observe(event)),
    onInternalDiagnosticEvent((data) => {
      const { type: stream, runId = "", sessionKey, sessionId } = data;
      service.observe({ runId, sessionKey, sessionId, stream, data });
    }, { include: diagnostics }),
  ];
  void ready.then((signal) => {
    draining = signal;
    service.takeTasks();
  });

  return async () => {
    await service.stop();
    for (const unsubscribe of subscriptions) unsubscribe();
    if (shared.service === service) shared.service = undefined;
  };
}

/**
 * @param {OpenClaw.Logger} log
 * @returns {Pick<Gateway, "abort" | "steer">}
 */
function controls(log) {
  /** @type {typeof import("openclaw/plugin-sdk/agent-harness-runtime") | undefined} */
  let runs;
  // It takes seconds to load, which the gateway's start should not pay. The sidecar names an open turn again and again.
  import("openclaw/plugin-sdk/agent-harness-runtime").then(
    (loaded) => (runs = loaded),
    (error) => log.warn(`this release of OpenClaw lets it abort no turn (${messageOf(error)})`),
  );
  /**
   * A compaction can give the session a new id. A key that names no agent could be another's too.
   * @param {import("./service.js").Session} session
   */
  const activeIn = ({ sessionKey, sessionId = "" }) =>
    (sessionKey?.startsWith("agent:") && runs?.resolveActiveEmbeddedRunSessionId(sessionKey)) || sessionId;
  return {
    abort(session) {
      const active = activeIn(session);
      if (active) runs?.abortAgentHarnessRun(active);
    },
    steer: (session, text) => void runs?.queueAgentHarnessMessage(activeIn(session), text),
  };
}
