// Calls the monitor's API, with the token if there is one.

const patience = 15_000;

// Monitors behind one origin, at different prefixes, have a token each.
const tokenKey = `lubdub token ${location.pathname}`;
let token = withStorage((storage) => storage.getItem(tokenKey)) ?? "";

// A browser may refuse storage. The token then lasts until the page is reloaded.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const hasToken = () => token !== "";

export function setToken(value) {
  token = value;
  withStorage((storage) => (value ? storage.setItem(tokenKey, value) : storage.removeItem(tokenKey)));
}

/** A call that failed. Its code is the API's, or "no_answer" if the API did not reply. */
export class Failure extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Tags a template, and escapes each name in it as one segment of a path. */
export function path(parts, ...names) {
  const dots = names.find((name) => name === "." || name === "..");
  if (dots) throw new Failure("invalid", `A browser cannot put the name "${dots}" in a URL. Use the lubdub command.`);
  return String.raw(parts, ...names.map(encodeURIComponent));
}

function headersFor(body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  try {
    if (token) headers.set("Authorization", `Bearer ${token}`);
  } catch {
    throw new Failure("unauthorized", "The token has a character that a header cannot carry.");
  }
  return headers;
}

/** Returns the reply's JSON, or throws a Failure. */
export async function call(method, route, body, signal) {
  const headers = headersFor(body);
  const deadline = AbortSignal.timeout(patience);
  let response;
  try {
    response = await fetch(`api/v1/${route}`, {
      method,
      headers,
      body: body && JSON.stringify(body),
      cache: "no-store",
      redirect: "error",
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
  } catch {
    throw new Failure("no_answer", deadline.aborted ? "The request timed out." : "The connection failed.");
  }
  if (response.status === 204) return null;
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  if (reply?.status === "error") throw new Failure(reply.code, reply.message);
  throw new Failure("no_answer", `The reply (HTTP ${response.status}) was cut short, or came from something else, such as a proxy.`);
}
