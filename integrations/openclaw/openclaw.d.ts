// The parts of OpenClaw 2026.9 that the plugin uses, so that checking it needs no copy of OpenClaw.

declare module "openclaw/plugin-sdk/agent-harness-runtime" {
  export function abortAgentHarnessRun(sessionId: string): boolean;
  export function resolveActiveEmbeddedRunSessionId(sessionKey: string): string | undefined;
  export function queueAgentHarnessMessage(sessionId: string, text: string): boolean;
}

declare module "openclaw/plugin-sdk/diagnostic-runtime" {
  type Event = OpenClaw.EventData & { type: string; runId?: string; sessionKey?: string; sessionId?: string };
  export function onInternalDiagnosticEvent(listener: (event: Event) => void, filter: { include: string[] }): () => void;
  export function waitForDiagnosticEventsDrained(): Promise<void>;
}

declare namespace OpenClaw {
  interface Api {
    pluginConfig?: { socket?: string; tasks?: boolean; tier?: string };
    config: Config;
    logger: Logger;
    runtime: {
      config: { current(): Config };
      events: { onAgentEvent(listener: (event: AgentEvent) => void): () => void };
      subagent: { run(request: RunRequest): Promise<unknown> };
    };
    on(
      hook: "subagent_spawned",
      handler: (child: { runId: string; childSessionKey: string }, context: { requesterSessionKey?: string }) => void,
    ): void;
    on(hook: "subagent_ended", handler: (child: { runId?: string; outcome?: string; error?: string }) => void): void;
    on(
      hook: "before_tool_call",
      handler: (call: { runId?: string }) => Promise<{ block: true; blockReason: string } | undefined>,
    ): void;
    on(hook: "gateway_start", handler: (event: unknown, context: { abortSignal?: AbortSignal }) => void): void;
    registerAgentToolResultMiddleware(handler: Middleware, options: { runtimes: string[]; matcher?: string[] }): void;
    registerService(service: { id: string; start(): Promise<void>; stop(): Promise<void> }): void;
  }

  type Middleware = (
    call: { toolCallId: string; toolName: string; isError?: boolean; result: OwnResult },
    context: { runId?: string },
  ) => Promise<{ result: OwnResult } | undefined>;

  interface Logger {
    info(message: string): void;
    warn(message: string): void;
  }

  interface Config {
    diagnostics?: { enabled?: boolean };
    models?: unknown;
    agents?: { defaults?: { maxConcurrent?: number }; entries?: Record<string, unknown> };
  }

  interface RunRequest {
    sessionKey: string;
    message: string;
    deliver: boolean;
    idempotencyKey: string;
    model?: string;
  }

  interface Usage {
    input?: number;
    output?: number;
    cacheRead?: number;
    cacheWrite?: number;
    cost?: { total?: number };
  }

  interface ErrorObservation {
    provider?: string;
    model?: string;
    failoverReason?: string;
    providerErrorType?: string;
    httpStatus?: number;
  }

  type Block = { type?: string; text?: string };

  interface OwnResult {
    content: Block[];
    details?: { status?: string; pid?: number; exitCode?: number; expiresAtMs?: number; [name: string]: unknown };
  }

  /** The result of one of OpenClaw's tools, of Claude Code's, or of Codex's. */
  type ToolResult = OwnResult | string | Block[] | { content?: undefined; result?: ToolResult; [name: string]: unknown };

  /** The plugin gives a diagnostic event this form too, with its type as the stream. */
  interface AgentEvent {
    runId: string;
    agentId?: string;
    sessionKey?: string;
    /** It stands for sessionKey in runs that the gateway hides from its own pages. */
    deliverySessionKey?: string;
    sessionId?: string;
    stream: string;
    data: EventData;
  }

  /** Each stream and phase has a few of these. */
  interface EventData {
    phase?: string;

    // lifecycle
    provider?: string | null;
    model?: string | null;
    error?: string;
    errorObservation?: ErrorObservation;
    livenessState?: string;
    aborted?: boolean;
    yielded?: boolean;
    stopReason?: string;
    executionSettled?: boolean;
    fallbackExhaustedFailure?: boolean;
    terminalReply?: { text?: string };
    approvalId?: string;

    // tool
    name?: string;
    toolCallId?: string;
    args?: { timeoutSeconds?: unknown; timeoutMs?: unknown; [name: string]: unknown };
    result?: ToolResult;
    isError?: boolean;

    // assistant, thinking
    text?: string;
    delta?: string;
    completedText?: string;
    progressTokens?: number;

    // usage: the output of the run so far, and from Codex the counts of its last call
    outputTokens?: number;
    inputTokens?: number;
    cachedInputTokens?: number;
    cacheWriteInputTokens?: number;
    activeContextTokens?: number;

    // diagnostic events
    harnessId?: string;
    trigger?: string;
    outcome?: string;
    errorCategory?: string;
    failureKind?: string;
    usage?: Usage;

    // run_status, execution
    delayMs?: number;
    message?: string;
    reason?: string;
    approval?: { id: string; state: string };
  }
}
