// Holds the reports that the sidecar has yet to take, and thins them out while it is away.

/** @import { Report } from "./turn.js" */

const maxBytes = 16 << 20;
/** The sidecar takes 8 MiB and 10,000 reports. */
const batchBytes = 1 << 20;
const batchReports = 5000;

export class Outbox {
  /** @type {Report[]} */
  reports = [];
  #bytes = 0;
  #limit = maxBytes;
  #replay;

  /** @param {() => Report[]} replay returns the reports that describe the open turns */
  constructor(replay) {
    this.#replay = replay;
  }

  /** @param {Report} report */
  add(report) {
    this.reports.push(report);
    this.#bytes += sizeOf(report);
    if (this.#bytes > this.#limit) this.#makeRoom();
  }

  /** Removes the oldest reports, as many as one request should carry. */
  take() {
    let count = 0;
    const most = Math.min(this.reports.length, batchReports);
    const keep = this.#bytes - batchBytes;
    while (count < most && this.#bytes > keep) this.#bytes -= sizeOf(this.reports[count++]);
    return this.reports.splice(0, count);
  }

  /** @param {Report[]} reports that were taken, and have to be sent again */
  putBack(reports) {
    this.#set([...reports, ...this.reports]);
  }

  /** @param {Report[]} reports that were refused whole, perhaps for one of their texts */
  salvage(reports) {
    if (reports.some((report) => !isEnding(report) || report.text !== undefined)) this.putBack(endingsOf(reports));
  }

  // Signs of life go first. Then the calls go, but for the open ones. An end or a usage is small, and is never dropped.
  #makeRoom() {
    this.#set(this.reports.filter(({ event }) => event !== "output"));
    if (this.#bytes > maxBytes / 2) this.#set([...endingsOf(this.reports), ...this.#replay()]);
    this.#limit = Math.max(maxBytes, 2 * this.#bytes);
  }

  /** @param {Report[]} reports */
  #set(reports) {
    this.reports = reports;
    this.#bytes = reports.reduce((sum, report) => sum + sizeOf(report), 0);
  }
}

/** @param {Report} report */
const sizeOf = (report) => JSON.stringify(report).length;

/** @param {Report} report */
const isEnding = ({ event }) => event === "end" || event === "result";

/**
 * A result has the usage, or ends a call that the sidecar may know of.
 * @param {Report[]} reports
 */
const endingsOf = (reports) => reports.filter(isEnding).map((report) => ({ ...report, text: undefined }));
