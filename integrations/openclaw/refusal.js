// Reads a vendor's refusal out of OpenClaw's errors.

/** @typedef {{reason: string, model?: string, retry_after_seconds?: number}} Refusal */

/** @type {Record<string, Refusal | undefined>} lubdub's cooldown for each of OpenClaw's failover reasons that is a refusal */
const byFailoverReason = {
  rate_limit: { reason: "rate_limit" },
  overloaded: { reason: "rate_limit" },
  billing: { reason: "credit_exhaustion_out_of_credits" },
  auth_permanent: { reason: "credit_exhaustion_org_level_disabled" },
  // A key is soon replaced, and that reason's ladder starts at two hours.
  auth: { reason: "credit_exhaustion_org_level_disabled", retry_after_seconds: 300 },
};

/**
 * After a refusal OpenClaw rests the key by itself, and then says why only in words.
 * @param {string} error
 */
function reasonInWords(error) {
  if (error.includes("temporarily disabled after a provider auth/billing failure")) return "billing";
  return /\bProvider \S+ is in cooldown/.test(error) ? "rate_limit" : "";
}

/** @param {string} error */
function retrySeconds(error) {
  const [, amount, unit] = /\bretry[- ]after:? (?:about )?(\d{1,6}) (second|minute)/i.exec(error) ?? [];
  return amount ? Number(amount) * (unit.toLowerCase() === "minute" ? 60 : 1) : undefined;
}

/**
 * @param {OpenClaw.EventData} data of a lifecycle event
 * @returns {Refusal | undefined}
 */
export function refusalIn({ error = "", errorObservation: seen }) {
  const kind = byFailoverReason[seen?.failoverReason ?? reasonInWords(error)];
  if (!kind) return undefined;
  const retry = retrySeconds(error) ?? kind.retry_after_seconds;
  return { reason: kind.reason, model: modelName(seen ?? {}), retry_after_seconds: retry };
}

/**
 * Spells a model as OpenClaw's configuration and lubdub's fleet file do, within lubdub's limit on names.
 * @param {{provider?: string | null, model?: string | null}} named
 */
export function modelName({ provider, model }) {
  const name = `${provider}/${model}`;
  return provider && model && Buffer.byteLength(name) <= 200 ? name : undefined;
}
