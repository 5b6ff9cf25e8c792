// Sorts agents into the groups that the summary counts and the list filters by.

const judged = (agent) => agent.mode !== "paused";
const inState = (state) => (agent) => judged(agent) && agent.state === state;
const knownStates = ["dead", "stuck", "quiet", "healthy"];

/** Worst first. A degraded agent may also be in an earlier group. */
export const groups = [
  { name: "dead", tone: "critical", icon: "critical", has: inState("dead") },
  { name: "stuck", tone: "warning", icon: "warning", has: inState("stuck") },
  { name: "unknown", tone: "warning", icon: "unknown", rare: true, has: (a) => judged(a) && !knownStates.includes(a.state) },
  { name: "degraded", tone: "info", icon: "info", has: (a) => judged(a) && a.degraded },
  { name: "quiet", tone: "warning", icon: "warning", has: inState("quiet") },
  { name: "paused", tone: "neutral", icon: "paused", rare: true, has: (a) => !judged(a) },
  { name: "healthy", tone: "ok", icon: "ok", has: (a) => inState("healthy")(a) && !a.degraded },
];

export const groupOf = (agent) => groups.find((group) => group.has(agent));

const byName = new Intl.Collator("en", { numeric: true }).compare;

export function worstFirst(agents) {
  const unusual = (agent) => agent.mode !== "active" || agent.served_by !== agent.name || Boolean(agent.cooldowns);
  const ranked = agents.map((agent) => ({ agent, rank: 2 * groups.indexOf(groupOf(agent)) - unusual(agent) }));
  return ranked.sort((a, b) => a.rank - b.rank || byName(a.agent.name, b.agent.name)).map(({ agent }) => agent);
}
