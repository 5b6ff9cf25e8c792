// Calls the monitor's API, with the token if there is one.

const patience = 15_000;

// Monitors behind one origin, at different prefixes, have a token each.
const tokenKey = `lubdub token ${location.pathname}`;
let token = withStorage((storage) => storage.getItem(tokenKey)) ?? "";

// A monitor that has made its own token prints a link with it. It must not stay in the address, which people paste.
if (location.hash.startsWith("#token=")) {
  setToken(location.hash.slice("#token=".length));
  history.replaceState(null, "", "#/");
}

/**
 * A browser may refuse storage. The token then lasts until the page is reloaded.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const hasToken = () => token !== "";

/** @param {string} value */
export function setToken(value) {
  token = value;
  withStorage((storage) => (value ? storage.setItem(tokenKey, value) : storage.removeItem(tokenKey)));
}

/** A call that failed. Its code is the API's, or "no_answer" if the API did not reply. */
export class Failure extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error */
export const asFailure = (error) => (error instanceof Failure ? error : new Failure("broken", `Reload the page: ${error}`));

/**
 * Tags a template, and escapes each name in it as one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {...string} names
 */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

/**
 * Returns "?a=1" for the values that are given. The API refuses an empty one.
 * @param {Query} values
 */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value !== undefined && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {boolean} hasBody */
function headersFor(hasBody) {
  const headers = new Headers(hasBody ? { "Content-Type": "application/json" } : {});
  try {
    if (token) headers.set("Authorization", `Bearer ${token}`);
  } catch {
    throw new Failure("unauthorized", "The token has a character that a header cannot carry.");
  }
  return headers;
}

/**
 * Returns the reply, or throws a Failure.
 * @type {(method: string, route: string, body?: object, signal?: AbortSignal) => Promise<Reply>}
 */
export async function call(method, route, body, signal) {
  if (/\/\.\.?(\/|\?|$)/.test(route)) {
    throw new Failure("invalid", "A browser cannot put this name in a URL. Use the lubdub command.");
  }
  const deadline = AbortSignal.timeout(patience);
  const request = new Request(`api/v1/${route}`, {
    method,
    headers: headersFor(Boolean(body)),
    body: body && JSON.stringify(body),
    cache: "no-store",
    redirect: "error",
    signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
  });
  const response = await fetch(request).catch(() => {
    throw new Failure("no_answer", deadline.aborted ? "The request timed out." : "The connection failed.");
  });
  if (response.status === 204) return { body: null, next: "" };
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return { body: reply, next: response.headers.get("Next-Cursor") ?? "" };
  if (reply?.status === "error") throw new Failure(reply.code, reply.message);
  const strange = `The reply (HTTP ${response.status}) was cut short, or came from something else, such as a proxy.`;
  throw new Failure("no_answer", strange);
}
