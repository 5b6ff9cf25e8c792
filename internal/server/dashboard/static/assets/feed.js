// Polls the overview, and decides how far it can be believed.

import { call, Failure } from "./api.js";

const pollEvery = 1000;
const staleAfter = 8000;

// One clock stops while a machine sleeps and the other can be set back, so an age is the greater of the two.
const now = () => ({ wall: Date.now(), steady: performance.now() });
const since = (then) => Math.max(Date.now() - then.wall, performance.now() - then.steady);

export class Feed {
  #onChange;
  #overview = null;
  #failure = null;
  #askedAt = now(); // an answer is as old as its question
  #request;
  #timer;

  constructor(onChange) {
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

  /** Asks now, and drops any answer still on its way. */
  async refresh() {
    clearTimeout(this.#timer);
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController());
    const askedAt = now();
    const answer = await call("GET", "overview", undefined, signal).catch((failure) => failure);
    if (signal.aborted) return;

    if (answer instanceof Error) {
      this.#failure = answer;
    } else {
      [this.#overview, this.#failure, this.#askedAt] = [answer, null, askedAt];
    }
    if (this.#failure?.code === "unauthorized") {
      this.#overview = null;
    } else {
      this.#timer = setTimeout(() => this.refresh(), pollEvery);
    }
    this.#onChange();
  }

  /** Returns the last overview, its age in seconds, and the failure, if any, that puts it in doubt. */
  view() {
    const age = since(this.#askedAt);
    const silence = age > staleAfter ? new Failure("no_answer", "Waiting for its reply.") : null;
    return { overview: this.#overview, age: age / 1000, failure: this.#failure ?? silence };
  }
}
