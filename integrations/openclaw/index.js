// lubdub's plugin for OpenClaw. Only this file calls OpenClaw.

import { channel } from "node:diagnostics_channel";
import { availableParallelism } from "node:os";

import { modelName } from "./refusal.js";
import { Service } from "./service.js";
import { messageOf } from "./sidecar.js";

/** @import { Gateway } from "./service.js" */

/** OpenClaw loads this module several times, and a hook fires in another copy than the one that has the service. */
const modelCalls = channel("lubdub:model-call");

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
    api.on("model_call_started", (call) => modelCalls.publish({ runId: call.runId, model: modelName(call) }));
    api.registerService({
      id: "lubdub",
      start() {
        const socket = api.pluginConfig?.socket ?? process.env.LUBDUB_SOCKET;
        if (socket) stop = start(api, socket, ready);
        else api.logger.warn("lubdub: LUBDUB_SOCKET is not set, so no turn is watched. Start the gateway with heartbeat-writer.");
      },
      stop: async () => stop?.(),
    });
  },
};

/**
 * Starts the service, and returns how to stop it.
 * @param {OpenClaw.Api} api
 * @param {string} socket
 * @param {Promise<AbortSignal | undefined>} ready settles when the gateway takes turns, with the signal that it drains
 */
function start(api, socket, ready) {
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
    abort: aborter(log),
  };
  const service = new Service(gateway, { ...api.pluginConfig, socket });
  const unsubscribe = events.onAgentEvent((event) => service.observe(event));
  /** @param {any} call */
  const onModelCall = (call) => service.nameModel(call.runId, call.model);
  modelCalls.subscribe(onModelCall);
  void ready.then((signal) => {
    draining = signal;
    service.takeTasks();
  });

  return async () => {
    await service.stop();
    unsubscribe();
    modelCalls.unsubscribe(onModelCall);
  };
}

/**
 * @param {OpenClaw.Logger} log
 * @returns {Gateway["abort"]}
 */
function aborter(log) {
  // It takes seconds to load, which no other copy of this module, and no command of OpenClaw's, should pay.
  const loading = import("openclaw/plugin-sdk/agent-harness-runtime");
  loading.catch((error) => log.warn(`this release of OpenClaw lets it abort no turn (${messageOf(error)})`));
  return ({ sessionId, sessionKey }) => {
    loading.then(({ abortAgentHarnessRun, resolveActiveEmbeddedRunSessionId }) => {
      if (sessionId && abortAgentHarnessRun(sessionId)) return;
      // A compaction can give the session a new id. A key that names no agent could be another's too.
      const active = sessionKey?.startsWith("agent:") && resolveActiveEmbeddedRunSessionId(sessionKey);
      if (active) abortAgentHarnessRun(active);
    }).catch(() => {}); // the turn stays open, so the sidecar names it again
  };
}
