// How each state looks. The monitor counts and filters agents by the same groups.

/** @typedef {{name: string, tone: Tone, icon: string, rare?: boolean}} Look */

/** @type {Look[]} Worst first. */
export const groups = [
  { name: "dead", tone: "critical", icon: "critical" },
  { name: "stuck", tone: "warning", icon: "warning" },
  { name: "unknown", tone: "warning", icon: "unknown", rare: true },
  { name: "braked", tone: "warning", icon: "paused", rare: true },
  { name: "degraded", tone: "info", icon: "info" },
  { name: "quiet", tone: "warning", icon: "warning" },
  { name: "paused", tone: "neutral", icon: "paused", rare: true },
  { name: "healthy", tone: "ok", icon: "ok" },
];

/** @type {(tone: Tone, icon: string, ...names: string[]) => Look[]} */
const alike = (tone, icon, ...names) => names.map((name) => ({ name, tone, icon }));

/** Of tasks, runs, attempts and turns. */
const others = [
  ...alike("neutral", "waiting", "pending", "waiting"),
  ...alike("info", "running", "in_progress", "working"),
  ...alike("ok", "ok", "completed", "success", "ok"),
  ...alike("warning", "warning", "looping", "hung", "aborted", "lost", "cooling"),
  ...alike("critical", "critical", "failed", "error", "crash", "hang", "loop", "timeout", "frozen"),
];

const looks = new Map([...groups, ...others].map((look) => [look.name, look]));

/** @type {(name: string) => Look} */
export const lookOf = (name) => looks.get(name) ?? { name, tone: "neutral", icon: "ended" };

/** @param {Agent} agent */
export function groupOf({ mode, state, degraded, brake }) {
  if (mode === "paused") return lookOf("paused");
  if ((brake || degraded) && (state === "healthy" || state === "quiet")) return lookOf(brake ? "braked" : "degraded");
  return groups.find(({ name }) => name === state) ?? lookOf("unknown");
}

/**
 * A severity that this page does not know counts as critical, as it does in the library.
 * @type {(severity: string) => Tone}
 */
export const toneOf = (severity) => (severity === "ok" || severity === "info" || severity === "warning" ? severity : "critical");
