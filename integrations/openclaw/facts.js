// Puts OpenClaw's values into the words of a report. The sidecar compares and classes them.

import { createHash } from "node:crypto";

/** @typedef {{input: number, cached: number, cache_write: number, output: number, cost_usd?: number}} Usage */

/** @typedef {{error: string, status?: number, model?: string, retry_after_seconds?: number}} Failure */

const maxTextBytes = 64 << 10;
// Well over what the sidecar keeps, which masks first: a key that was cut here would escape that.
const maxErrorLength = 8000;
const maxExpectSeconds = 7 * 24 * 3600;

/**
 * Spells a model as OpenClaw's configuration and lubdub's fleet file do, within lubdub's limit on names.
 * @param {{provider?: string | null, model?: string | null}} named
 */
export function modelName({ provider, model }) {
  const name = `${provider}/${model}`;
  return provider && model && Buffer.byteLength(name) <= 200 ? name : undefined;
}

/**
 * @param {string} error
 * @param {OpenClaw.ErrorObservation} [seen]
 * @returns {Failure}
 */
export function failureOf(error, seen = {}) {
  const type = seen.providerErrorType ? `${seen.providerErrorType}: ` : "";
  const reason = seen.failoverReason ? ` (failoverReason: ${seen.failoverReason})` : "";
  return { error: type + error.slice(0, maxErrorLength) + reason, status: seen.httpStatus, model: modelName(seen) };
}

/**
 * Returns what a usage has beyond another, if that is anything.
 * @param {OpenClaw.Usage} usage
 * @param {OpenClaw.Usage} [counted]
 * @returns {Usage | undefined}
 */
export function usageOf(usage, counted = {}) {
  const [input, cached, cache_write, output] = /** @type {const} */ (["input", "cacheRead", "cacheWrite", "output"])
    .map((kind) => Math.max(0, Math.round((usage[kind] ?? 0) - (counted[kind] ?? 0)) || 0));
  if (input + cached + cache_write + output === 0) return undefined;
  return { input, cached, cache_write, output, cost_usd: Math.max(0, usage.cost?.total ?? 0) || undefined };
}

/**
 * Puts a hash in place of what it cuts, so that texts which differ only there still differ.
 * @param {string} text
 */
export function cut(text) {
  if (Buffer.byteLength(text) <= maxTextBytes) return text;
  const bytes = Buffer.from(text);
  const kept = maxTextBytes - 70; // room for the hash, and for a character that the cut has broken
  return bytes.toString("utf8", 0, kept) + createHash("sha256").update(bytes.subarray(kept)).digest("hex");
}

/**
 * @param {string} tool
 * @param {OpenClaw.EventData["args"]} args
 */
export function argumentsOf(tool, args) {
  if (!args || args.queryUnavailable) return undefined; // Codex's searches would all look alike
  const isShell = tool === "exec" || tool === "Bash";
  const own = isShell ? { ...args, description: undefined, title: undefined } : args; // a model words its captions afresh
  const text = JSON.stringify(own);
  return Buffer.byteLength(text) > maxTextBytes ? cut(text) : own;
}

/**
 * Returns how long a call has said that it may take.
 * @param {OpenClaw.EventData["args"]} args
 */
export function ownTimeout(args) {
  const seconds = Number(args?.timeoutSeconds ?? Number(args?.timeoutMs) / 1000);
  return seconds > 0 ? Math.min(seconds, maxExpectSeconds) : undefined;
}

/**
 * Returns a tool's result as the model reads it, or nothing if a part of it is not in the event.
 * @param {OpenClaw.ToolResult | undefined} result
 * @returns {string | undefined}
 */
export function textOf(result) {
  if (typeof result === "string") return result.endsWith("…(truncated)…") ? undefined : result;
  if (!Array.isArray(result)) return result ? textOf(result.content ?? /** @type {any} */ (result).result) : undefined;
  const texts = result.map((block) => textOf(block?.text));
  return texts.includes(undefined) ? undefined : texts.join("\n");
}

/**
 * OpenClaw cuts the reply that it gives with a run's end to 4,096 characters. The streamed text is whole.
 * @param {string} final
 * @param {string} streamed
 */
export function wholeReply(final, streamed) {
  if (!final.endsWith("…") || streamed.length === final.length) return final;
  if (streamed.length > final.length) return streamed.trim();
  return final.length < 4000 ? final : undefined; // not 4,096, since white space before the cut is dropped
}
