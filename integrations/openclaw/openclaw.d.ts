// The parts of OpenClaw 2026.9 that the plugin uses, so that checking it needs no copy of OpenClaw.

declare module "openclaw/plugin-sdk/agent-harness-runtime" {
  export function abortAgentHarnessRun(sessionId: string): boolean;
  export function resolveActiveEmbeddedRunSessionId(sessionKey: string): string | undefined;
}

declare namespace OpenClaw {
  interface Api {
    pluginConfig?: { socket?: string; tasks?: boolean; tier?: string };
    logger: Logger;
    runtime: {
      config: { current(): Config };
      events: { onAgentEvent(listener: (event: AgentEvent) => void): () => void };
      subagent: { run(request: RunRequest): Promise<unknown> };
    };
    on(hook: "model_call_started", handler: (call: { runId: string; provider: string; model: string }) => void): void;
    on(hook: "gateway_start", handler: (event: unknown, context: { abortSignal?: AbortSignal }) => void): void;
    registerService(service: { id: string; start(): void; stop(): Promise<void> }): void;
  }

  interface Logger {
    info(message: string): void;
    warn(message: string): void;
  }

  interface Config {
    agents?: { defaults?: { maxConcurrent?: number }; entries?: Record<string, unknown> };
  }

  interface RunRequest {
    sessionKey: string;
    message: string;
    deliver: boolean;
    idempotencyKey: string;
    model?: string;
  }

  interface AgentEvent {
    runId: string;
    agentId?: string;
    sessionKey?: string;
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
    errorObservation?: { provider?: string; model?: string; failoverReason?: string };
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
    result?: { content?: unknown; [name: string]: unknown };
    isError?: boolean;

    // assistant, usage, run_status, execution
    text?: string;
    outputTokens?: number;
    delayMs?: number;
    approval?: { id: string; state: string };
  }
}
