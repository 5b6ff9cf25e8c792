// Words for numbers and times.

/** @type {[string, number][]} */
const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

/**
 * Returns seconds as the command line shows them, to two units: 45s, 2m11s, 3h5m.
 * @param {number} seconds
 */
export function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const first = units.findIndex(([, size]) => whole >= size);
  if (first < 0) return "0s";
  const [[unit, size], [nextUnit, nextSize] = ["", 1]] = units.slice(first);
  const rest = Math.floor((whole % size) / nextSize);
  return `${Math.floor(whole / size)}${unit}${rest > 0 ? rest + nextUnit : ""}`;
}

/**
 * Returns the time between two of the store's stamps. The browser's clock may be wrong, so it has no part.
 * @type {(from: string, to: string) => string}
 */
export const between = (from, to) => span((Date.parse(to) - Date.parse(from)) / 1000);

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {string} code */
export const words = (code) => code.toLowerCase().replaceAll("_", " ");

/**
 * Returns AGENT_DEAD as "Agent dead".
 * @param {string} code
 */
export const sentence = (code) => words(code).replace(/^./, (first) => first.toUpperCase());

/**
 * Returns the start of a text, to stand for it in a title or a row.
 * @param {string} text
 */
export function firstLine(text) {
  const [line = ""] = /\S[^\n]{0,140}/u.exec(text) ?? [];
  return line.length < text.trim().length ? `${line.trimEnd().replace(/…$/, "")}…` : line;
}

/**
 * Returns both ends of an error on one line. A traceback has its cause last.
 * @param {string} text
 */
export function gist(text) {
  const lines = text.trim().split(/\s*\n\s*/);
  return lines.length > 2 ? `${lines[0]} … ${lines.at(-1)}` : lines.join(" ");
}

const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/**
 * Returns a stamp in the reader's time zone, with its day unless that is the day of now.
 * @type {(stamp: string, now: string) => string}
 */
export function clock(stamp, now) {
  const date = new Date(stamp);
  return `${date.toDateString() === new Date(now).toDateString() ? "" : `${day.format(date)}, `}${timeOfDay.format(date)}`;
}

/**
 * Returns dollars to the cent, and what is less than one so that it does not look free.
 * @param {number} usd
 */
export const dollars = (usd) =>
  (usd > 0 && usd < 0.005 ? "<$0.01" : usd.toLocaleString("en", { style: "currency", currency: "USD" }));

/** @param {{cost_usd?: number, tokens?: number}} used */
export const usage = ({ cost_usd: usd, tokens }) =>
  [usd && dollars(usd), tokens && count(tokens, "token")].filter(Boolean).join(", ");
