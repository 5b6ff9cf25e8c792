// Polls some routes, and decides how far their replies can be believed.

import { asFailure, call, Failure } from "./api.js";

/** How long a reply may be overdue, in milliseconds. */
const grace = 7000;

// One clock stops while a machine sleeps and the other can be set back, so an age is the greater of the two.
const now = () => ({ wall: Date.now(), steady: performance.now() });

/** @param {ReturnType<typeof now>} then */
const since = (then) => Math.max(Date.now() - then.wall, performance.now() - then.steady);

export class Feed {
  #every;
  #routes;
  #onChange;
  /** @type {Reply[]} */
  #replies = [];
  /** @type {Failure | null} */
  #failure = null;
  #askedAt = now(); // an answer is as old as its question
  #request = new AbortController();
  #timer = 0;

  /**
   * @param {number} every milliseconds between a reply and the next request
   * @param {() => string[]} routes
   * @param {() => void} onChange
   */
  constructor(every, routes, onChange) {
    this.#every = every;
    this.#routes = routes;
    this.#onChange = onChange;
  }

  start() {
    // Going stale must not wait for a request to end.
    setInterval(() => this.view().failure && this.#onChange(), 500);
    const wake = () => {
      this.#onChange();
      this.refresh();
    };
    for (const type of ["visibilitychange", "resume"]) document.addEventListener(type, wake);
    for (const type of ["pageshow", "online"]) window.addEventListener(type, wake);
    this.refresh();
  }

  /** Forgets the replies, which were to other routes, and asks now. */
  restart() {
    [this.#replies, this.#failure, this.#askedAt] = [[], null, now()];
    this.refresh();
  }

  /** Asks now, and drops any answer still on its way. */
  async refresh() {
    clearTimeout(this.#timer);
    this.#request.abort();
    this.#request = new AbortController();
    const { signal } = this.#request;
    const askedAt = now();
    const answer = await Promise.all(this.#routes().map((route) => call("GET", route, undefined, signal))).catch(asFailure);
    if (signal.aborted) return;

    if (answer instanceof Failure) {
      this.#failure = answer;
    } else {
      [this.#replies, this.#failure, this.#askedAt] = [answer, null, askedAt];
    }
    const code = this.#failure?.code ?? "";
    if (["unauthorized", "not_found", "invalid"].includes(code)) this.#replies = [];
    if (code !== "unauthorized") this.#timer = setTimeout(() => this.refresh(), this.#every);
    this.#onChange();
  }

  /** Returns the last replies, their age in seconds, and the failure, if any, that puts them in doubt. */
  view() {
    const age = since(this.#askedAt);
    const silence = age > this.#every + grace ? new Failure("no_answer", "Waiting for its reply.") : null;
    return { replies: this.#replies, age: age / 1000, failure: this.#failure ?? silence };
  }
}
