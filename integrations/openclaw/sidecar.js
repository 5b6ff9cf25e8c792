// Calls heartbeat-writer on its Unix socket.

import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

/** How long the sidecar may take, beyond any wait that was asked for. It gives the store up to 15 s. */
const patienceSeconds = 20;

/** The sidecar has answered that a request is wrong, so repeating it is no use. */
export class Refused extends Error {
  /** @param {{code?: string, message?: string}} reply */
  constructor(reply) {
    super(reply.message?.replaceAll("\n", ". "));
    this.code = reply.code;
  }
}

/** @typedef {Pick<Sidecar, "call">} Caller */

export class Sidecar {
  #socketPath;

  /** @param {string} socketPath */
  constructor(socketPath) {
    this.#socketPath = socketPath;
  }

  /**
   * Posts a body, or without one gets a path. Any error but a Refused is worth another try.
   * @param {string} path below /api/v1
   * @param {{wait_seconds?: number, [key: string]: unknown}} [body]
   * @returns {Promise<any>}
   */
  async call(path, body) {
    /** @type {http.IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      const request = http.request({
        socketPath: this.#socketPath,
        path: `/api/v1${path}`,
        method: body ? "POST" : "GET",
        headers: { "Content-Type": "application/json" },
        agent: false, // the gateway may have given the global one a proxy
        signal: AbortSignal.timeout(1000 * (patienceSeconds + (body?.wait_seconds ?? 0))),
      });
      request.on("response", resolve).on("error", reject);
      request.end(body && JSON.stringify(body, wellFormed));
    });
    const status = response.statusCode ?? 0;
    if (status === 204) return void response.resume();
    const reply = /** @type {{code?: string, message?: string}} */ (await json(response));
    if (status === 200) return reply;
    throw status >= 500 || status === 408 || status === 429 ? new Error(reply.message) : new Refused(reply);
  }
}

/**
 * Half of a surrogate pair, which a cut leaves behind, is no UTF-8. A result is never mended: the sidecar refuses it.
 * @param {string} key
 * @param {unknown} value
 */
const wellFormed = (key, value) => (typeof value === "string" && key !== "result" ? value.toWellFormed() : value);

/**
 * Escapes a name as one segment of a path. A router would resolve "." and "..".
 * @param {string} name
 */
export const segment = (name) => encodeURIComponent(name).replaceAll(".", "%2E");

/**
 * Sleeps without keeping the process alive.
 * @param {number} ms
 */
export const pause = (ms) => setTimeout(ms, undefined, { ref: false });

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
