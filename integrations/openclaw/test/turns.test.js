import assert from "node:assert/strict";
import { test } from "node:test";

import { Turns } from "../turns.js";
import { aborted, answered, failed, refused, started } from "./harness.js";

/** @import { Event } from "./harness.js" */

function watch() {
  /** @type {any[]} */
  const reports = [];
  /** @type {(string | undefined)[]} */
  const aborts = [];
  const turns = new Turns((report) => reports.push(report), ({ sessionKey }) => aborts.push(sessionKey));
  /** @type {(events: Event[], runId?: string, sessionKey?: string) => void} */
  const emit = (events, runId = "r1", sessionKey = "agent:main:chat") => {
    for (const [stream, data] of events) turns.observe({ runId, sessionKey, stream, data });
  };
  const told = () => reports.filter(({ event }) => event !== "output").map((r) =>
    [r.event, r.model, r.tool, r.for, r.reason, r.retry_after_seconds, r.outcome].filter(Boolean).join(" "));
  return { turns, reports, aborts, emit, told };
}

/** @type {(id: string, name?: string, args?: OpenClaw.EventData["args"]) => Event} */
const tool = (toolCallId, name = "exec", args = { path: "secret" }) => ["tool", { phase: "start", name, toolCallId, args }];
/** @type {(id: string, text?: string) => Event} */
const result = (toolCallId, text = "secret") => [
  "tool",
  { phase: "result", toolCallId, result: { content: [{ text }], details: { durationMs: Math.random() } } },
];
/** @type {Event} */
const named = ["lifecycle", { phase: "model", provider: "fake", model: "m1" }];

test("a turn is in a model call whenever it is in no tool, and none of its texts leave", () => {
  const { emit, told, reports, turns } = watch();
  emit([started, named, tool("a"), tool("b"), result("a"), result("b")]);
  emit([named, ["usage", { outputTokens: 70 }], answered("secret")]);

  assert.deepEqual(told(),
    ["start", "model", "model fake/m1", "tool exec", "tool exec", "result ok", "result ok", "model fake/m1", "end ok"]);
  assert.equal(reports.at(-1).tokens, 70);
  assert.doesNotMatch(JSON.stringify(reports), /secret/);
  assert.deepEqual(turns.all, []);
});

test("digests follow what the model sees, and a call's own timeout is passed on", () => {
  const { emit, reports } = watch();
  emit([started, tool("a"), result("a"), tool("b"), result("b")]);
  emit([tool("c", "exec", { timeoutSeconds: 90 }), result("c", "other")]);

  const [args1, result1, args2, result2, args3, result3] = reports.filter((report) => report.digest);
  assert.deepEqual([args2.digest, result2.digest], [args1.digest, result1.digest]);
  assert.notEqual(args3.digest, args1.digest);
  assert.notEqual(result3.digest, result1.digest);
  assert.deepEqual([args1.expect_seconds, args3.expect_seconds], [undefined, 90]);
});

test("a question and an approval are waits", () => {
  const { emit, told } = watch();
  emit([started, tool("a", "ask_user"), result("a"), tool("b"), ["lifecycle", { phase: "waiting-approval", approvalId: "x" }]]);
  assert.deepEqual(told().slice(2), ["wait a person's answer", "result ok", "model", "tool exec", "wait a person's approval"]);
});

test("refusals are told once, with their retry time", () => {
  const disabled = 'Inline API key for provider "fake" is temporarily disabled after a provider auth/billing failure. ' +
    "Retry after about 10 minutes, or switch to a different auth profile/API key.";
  /** @type {[Event[], string[]][]} */
  const rows = [
    [[started, refused("rate_limit", "Slow down; Retry-After: 7 seconds"), ["run_status", { phase: "retrying", delayMs: 7000 }],
      started, answered("")], ["model", "refused fake/m1 rate_limit 7", "model", "end ok"]],
    [[started, refused("overloaded", "Busy"), ["run_status", { phase: "retrying", delayMs: 2000 }]],
      ["model", "refused fake/m1 rate_limit", "refused fake/m1 rate_limit 2"]],
    [[started, refused("billing", "No credit"), answered("")],
      ["model", "refused fake/m1 credit_exhaustion_out_of_credits", "end error"]],
    [[failed(disabled), failed(disabled)], ["refused credit_exhaustion_out_of_credits 600", "end error"]],
    [[started, refused("context_overflow", "Too long"), failed("Too long")], ["model", "end error"]],
  ];
  for (const [events, want] of rows) {
    const { emit, told } = watch();
    emit(events);
    assert.deepEqual(told(), ["start", ...want]);
  }
});

test("an error that may be retried ends the turn only if no retry comes", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { emit, turns } = watch();
  /** @type {Event} */
  const unsettled = ["lifecycle", { phase: "error", error: "reset" }];
  emit([started, unsettled, started]);
  t.mock.timers.tick(20_000);
  assert.equal(turns.all.length, 1);
  emit([unsettled]);
  t.mock.timers.tick(20_000);
  assert.equal(turns.all.length, 0);
});

test("late events open nothing, and a run that starts again is a new turn", () => {
  const { emit, turns } = watch();
  emit([started, answered(""), result("a"), aborted]);
  assert.equal(turns.all.length, 0);
  emit([started]);
  assert.deepEqual(turns.all.map((turn) => turn.id), ["r1.2"]);
});

test("an abort never hits a later turn of the same session", () => {
  const { emit, turns, aborts } = watch();
  emit([started], "r1");
  emit([started], "r2");
  turns.abort("r1", "it hangs");
  assert.deepEqual(aborts, []);
  turns.abort("r2", "it hangs");
  assert.deepEqual(aborts, ["agent:main:chat"]);
});

test("a run in the session of a finished attempt is aborted", () => {
  const { emit, aborts } = watch();
  emit([started], "resumed", "agent:main:lubdub:task-1");
  assert.deepEqual(aborts, ["agent:main:lubdub:task-1"]);
});
