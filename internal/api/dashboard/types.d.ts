// The API's replies, as far as the page reads them, and what the page's modules pass each other.

type Tone = "ok" | "info" | "warning" | "critical" | "neutral";
type Child = Node | string | number | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: MouseEvent) => unknown)>;
type Query = Record<string, string | number | undefined>;

interface Problem {
  code: string; severity: string; subject: string; detail: string; since: string; agent?: string; task?: string;
}
interface LogEvent extends Omit<Problem, "since"> { seq: number; at: string; change: string }
interface Cooldown { model: string; reason: string; until: string }
interface Role { primary: string; holder: string; epoch: number; since?: string; reason?: string; manual: boolean }
interface Instance { id: string; host: string; pid: number; release: string; state: string; reason: string }
interface Turn {
  id: string; instance: string; task?: string; activity: string; reason: string; started_at: string; aborted?: string;
}
interface EndedTurn extends Partial<Cost> {
  id: string; task?: string; started_at: string; ended_at: string; outcome: string; error?: string;
  tools?: string; host?: string; pid?: number;
}
interface Stretch { state: string; from: string; to: string }

interface Agent {
  name: string; state: string; reason: string; severity: string; mode: string; activity: string;
  degraded: boolean; cooldowns?: Cooldown[]; held_tasks: number; served_by: string; turns: Turn[]; instances: Instance[];
  brake?: string; stopped?: boolean; unavailable?: string; lost_instances?: Instance[];
  infra_age_seconds: number | null; infra_threshold_seconds: number;
  functional_age_seconds: number | null; functional_threshold_seconds: number;
}

interface Attempt extends Partial<Cost> {
  agent: string; instance?: string; host?: string; started_at: string; ended_at?: string;
  outcome?: string; error?: string; step?: string; output?: string;
}

interface Task {
  id: string; type?: string; description: string; status: string; priority?: string; project?: string;
  assigned_to?: string; delegated_by?: string; claimed_by?: string; token: number; attempts: number;
  created_at?: string; not_before?: string; claimed_at?: string; completed_at?: string; timeout_seconds?: number;
  cost_usd?: number; step?: string; checkpoint?: string; results?: string; error_message?: string; history?: Attempt[];
  omitted_attempts?: number;
}

interface Run {
  id: string; project: string; agent: string; loop: number; status: string;
  started_at: string; elapsed_seconds: number; timeout_seconds?: number; overdue: boolean; late_status?: string;
}

interface Stats {
  runs: number; completed: number; failures: number; timeouts: number; p50_seconds: number; p95_seconds: number;
  turns: number; turn_errors: number; tokens: number; crashes: number; restarts: number; deaths: number;
  aborts: number; cost_usd: number;
}

interface Overview {
  store: string; can_write: boolean; monitor: { ok: boolean; last_pass_age_seconds: number | null; error?: string };
  report: {
    status: string; checked_at: string; monitor_running: boolean; monitor_age_seconds: number | null; agents: Agent[];
    problems: Problem[];
  };
  agents: number; groups: Record<string, number>; roles: Role[]; queues: Record<string, number>; waiting: number;
  unheard: string[]; stopped: number;
  held_tasks: Task[]; pending_tasks: Task[]; failed_tasks: Task[]; problem_tasks: Task[]; events: LogEvent[];
  mutes: { subject: string; until: string }[]; hold_until?: string;
  omitted: { agents: number; held_tasks: number; problems: number; queues: number };
}

interface AgentStory {
  now: string; name: string; mode: string; role: Role; report?: Agent; problems: Problem[]; held_tasks: Task[];
  latest_turns: EndedTurn[]; last_exit?: string; last_exit_at?: string; states: Stretch[]; day: Stats; week: Stats;
  latest_failures: { task: string; at: string; error: string }[]; events: LogEvent[];
}

interface Cost { cost_usd: number; tokens: number; unpriced_tokens?: number }

interface Spending extends Cost {
  from: string; to: string; step_seconds: number; series: (Cost & { at: string; agent: string })[];
  agents: (Cost & {
    agent: string; turns: number; aborts: number; models: (Cost & { model: string })[]; tasks: (Cost & { task: string })[];
  })[];
  budgets: { agent: string; period: string; unit: string; limit: number; spent: number; fill: number; until: string }[];
}

interface TaskStory { now: string; task: Task; running?: Attempt; doing?: string; run?: Run }

/** A reply, and the cursor of the items before its own if it is a list. */
interface Reply<T = any> { body: T; next: string }

/** Where the reader is: #/SECTION/NAME?QUERY. */
interface Address { section: string; name: string; query: Record<string, string> }

/** All that a page is drawn from. `now` is the store's time, and `live` is false when the data may be out of date. */
interface Scene { address: Address; overview: Overview; replies: Reply[]; now: string; live: boolean; canAct: boolean }

interface Page {
  title(address: Address): string;
  /** The routes that it needs besides the overview. It is drawn before they have answered only if it is `eager`. */
  sources(address: Address, overview: Overview | undefined): string[];
  eager?: boolean;
  draw(scene: Scene): Child;
}

/** The page's one sentence. The trust is "partial" if the data is fresh but no pass acts on it. */
interface Verdict { trust: "full" | "partial" | "none"; tone: Tone; icon: string; headline: string; detail: string }

/** One of a dialog's choices: `run` acts at once and returns the words for what it did, and `next` asks more. */
interface Choice { label: string; hint: string; destructive?: boolean; run?: () => Promise<string>; next?: () => unknown }
