// Words for numbers and times.

/** Returns seconds as the command line shows them, to two units: 45s, 2m11s, 3h5m. */
export function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
  const first = units.findIndex(([, size]) => whole >= size);
  if (first < 0) return "0s";
  const [[unit, size], [nextUnit, nextSize] = ["", 1]] = units.slice(first);
  const rest = Math.floor((whole % size) / nextSize);
  return `${Math.floor(whole / size)}${unit}${rest > 0 ? rest + nextUnit : ""}`;
}

/** Returns the time between two of the store's stamps. The browser's clock may be wrong, so it has no part. */
export const between = (from, to) => span((Date.parse(to) - Date.parse(from)) / 1000);

export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Returns AGENT_DEAD as "Agent dead". */
export function sentence(code) {
  const words = code.toLowerCase().replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export const clock = (stamp) => timeOfDay.format(new Date(stamp));

/** Returns the day of a stamp, or nothing if it is the day of now. */
export function otherDay(stamp, now) {
  const date = new Date(stamp);
  return date.toDateString() === new Date(now).toDateString() ? "" : day.format(date);
}
