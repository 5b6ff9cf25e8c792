import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";

import { Turns } from "../turns.js";
import { aborted, answered, billed, failed, prepared, refused, result, started, tool } from "./harness.js";

/** @import { Event } from "./harness.js" */

function watch() {
  /** @type {any[]} */
  const reports = [];
  /** @type {(string | undefined)[]} */
  const aborts = [];
  const gateway = { steer() {}, settled: async () => {} };
  const turns = new Turns((report) => reports.push(report), { ...gateway, abort: (run) => void aborts.push(run.sessionKey) });
  /** @type {(events: Event[], runId?: string, sessionKey?: string) => Promise<void>} */
  const emit = async (events, runId = "r1", sessionKey = "agent:main:chat") => {
    for (const [stream, data] of events) turns.observe({ runId, sessionKey, stream, data });
    await settle();
  };
  /** All but the start, the wait in the queue and the signs of life. */
  const told = () => reports.slice(2).filter(({ event }) => event !== "output").map((r) =>
    [r.event, r.model, r.tool, r.for, r.status, r.error, r.retry_after_seconds, r.outcome].filter(Boolean).join(" "));
  const usages = () => reports.filter(({ usage }) => usage).map(({ model, usage: u }) => [model, u.input, u.cached, u.output]);
  return { turns, reports, aborts, emit, told, usages };
}

/** @type {Event} */
const named = ["lifecycle", { phase: "model", provider: "fake", model: "m1" }];

test("a turn is in a model call whenever it is in no tool", async () => {
  const { emit, told, turns } = watch();
  await emit([started, named, tool("a"), tool("b"), result("a"), result("b"), named, ...answered("Done.")]);
  assert.deepEqual(told(),
    ["model", "model fake/m1", "tool exec", "tool exec", "result ok", "result ok", "model fake/m1", "end ok"]);
  assert.deepEqual(turns.all, []);
});

test("reports have what the model wrote and read, and a call's own timeout", async () => {
  const { emit, reports } = watch();
  await emit([started, ["assistant", { text: "Looking.", delta: "Looking." }]]);
  await emit([tool("a", "exec", { command: "ls", title: "List", timeoutSeconds: 90 }), result("a")]);
  const [text, call, itsResult] = JSON.parse(JSON.stringify(reports.slice(-4)));
  assert.deepEqual([text.text, call.arguments, call.expect_seconds, itsResult.text],
    ["Looking.", { command: "ls", timeoutSeconds: 90 }, 90, "a.txt"]);
});

test("long texts that differ only at their ends still differ, and one that OpenClaw has cut is none", async () => {
  const { emit, reports } = watch();
  const long = "é".repeat(50_000);
  await emit([started, ...[`${long}1`, `${long}2`, "a…(truncated)…"].flatMap((text, i) => [tool(`${i}`), result(`${i}`, text)])]);
  const [one, two, three] = reports.filter(({ event }) => event === "result").map(({ text }) => text);
  assert.ok(Buffer.byteLength(one) <= 64 << 10);
  assert.notEqual(one, two);
  assert.equal(three, undefined);
});

test("the result of Codex's command is its output, with no id or duration", async () => {
  const { emit, reports } = watch();
  /** @type {(toolCallId: string) => Event[]} */
  const command = (toolCallId) => [
    tool(toolCallId, "bash"),
    ["tool", { phase: "result", name: "bash", toolCallId, isError: true, result: { exitCode: 1, durationMs: 31 } }],
  ];
  await emit([prepared("codex"), started, ...command("a"), result("a", "1 failed"), ...command("b"), ...answered("Done.")]);
  assert.deepEqual(reports.filter(({ event }) => event === "result").map(({ outcome, text }) => [outcome, text]),
    [["error", "1 failed"], ["error", undefined]]);
});

test("each harness's usage counts once, with cached tokens apart", async () => {
  /** @type {Event} */
  const total = ["model.usage", { provider: "fake", model: "m1", usage: { input: 16, cacheRead: 4, output: 10 } }];
  /** @type {Event} */
  const lastCall = ["usage", { inputTokens: 10, cachedInputTokens: 2, activeContextTokens: 15 }];
  const call = ["fake/m1", 8, 2, 5];
  /** @type {[string, Event[], unknown[]][]} */
  const rows = [
    ["openclaw", [billed, started, billed], [call, call]],
    ["codex", [["usage", { outputTokens: 5 }], lastCall, lastCall, ["usage", { outputTokens: 10 }], lastCall], [call, call]],
    ["claude-cli", [billed], [call]],
    ["another", [], [["fake/m1", 16, 4, 10]]],
  ];
  for (const [harness, events, want] of rows) {
    const { emit, usages, reports } = watch();
    await emit([prepared(harness), started, ...events, ...answered("Done."), total]);
    assert.deepEqual(usages(), want, harness);
    assert.equal(new Set(reports.filter(({ usage }) => usage).map(({ call: id }) => id)).size, want.length);
  }
});

test("a compaction is a turn of its own, for the turn that waits for it", async () => {
  const { emit, turns, reports } = watch();
  await emit([started, ["compaction", { phase: "start" }]]);
  await emit([["model.call.started", {}], billed], "r1:compaction:1");
  assert.equal(reports.find(({ usage }) => usage).parent, "r1");
  assert.deepEqual(turns.all.map(({ id }) => id), ["r1"]);
});

test("a question and an approval are waits", async () => {
  const { emit, told } = watch();
  await emit([started, tool("a", "ask_user"), result("a"), tool("b")]);
  for (const phase of ["waiting-approval", "approval-resolved"]) await emit([["lifecycle", { phase, approvalId: "x" }]]);
  assert.deepEqual(told().slice(1),
    ["wait a person's answer", "result ok", "model", "tool exec", "wait a person's approval", "result"]);
});

test("a refusal is told once, in the vendor's words, and only the vendor's pause is a retry time", async () => {
  /** @type {(delayMs: number) => Event} */
  const retry = (delayMs) => ["run_status", { phase: "retrying", delayMs }];
  const busy = "refused fake/m1 Busy (failoverReason: overloaded)";
  const noCredit = "Credit balance is too low (failoverReason: billing)";
  /** @type {[Event[], string[]][]} */
  const rows = [
    [[started, refused("overloaded", "Busy"), retry(2000), started, ...answered("Done.")], ["model", busy, "model", "end ok"]],
    [[started, refused("overloaded", "Busy"), retry(120_000)], ["model", busy, `${busy} 120`]],
    [[started, ["lifecycle", { phase: "finishing", error: "No", errorObservation: { httpStatus: 402 } }], failed("No")],
      ["model", "refused 402 No", "end 402 No error"]],
    [[failed("No key"), failed("No key")], ["refused No key", "end No key error"]],
    [[prepared("claude-cli"), ["model.call.error", { errorCategory: "billing" }], failed("Credit balance is too low")],
      ["model fake/m1", "refused fake/m1 its CLI failed (failoverReason: billing)", `refused fake/m1 ${noCredit}`,
        `end ${noCredit} error`]],
  ];
  for (const [events, want] of rows) {
    const { emit, told } = watch();
    await emit(events);
    assert.deepEqual(told(), want);
  }
});

test("an error that may be retried ends the turn only if no retry comes", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { emit, turns } = watch();
  /** @type {Event} */
  const unsettled = ["lifecycle", { phase: "error", error: "reset" }];
  for (const [events, open] of /** @type {[Event[], number][]} */ ([[[started, unsettled, started], 1], [[unsettled], 0]])) {
    await emit(events);
    t.mock.timers.tick(20_000);
    await settle();
    assert.equal(turns.all.length, open);
  }
});

test("late events open nothing, and a run that starts again is a new turn", async () => {
  const { emit, turns } = watch();
  await emit([started, ...answered("Done.")]);
  await emit([result("a"), aborted]);
  assert.equal(turns.all.length, 0);
  await emit([started]);
  assert.deepEqual(turns.all.map((turn) => turn.id), ["r1.2"]);
});

test("an abort never hits another run of the same session", async () => {
  const { emit, turns, aborts } = watch();
  await emit([started], "r1");
  await emit([started], "r2");
  await emit([["run.execution_phase", { phase: "runner_entered" }]], "queued");
  turns.abort("r1", "it hangs");
  turns.abort("queued", "its agent is stopped");
  assert.deepEqual(aborts, []);
  turns.abort("r2", "it hangs");
  assert.deepEqual(aborts, ["agent:main:chat"]);
});

test("a run in the session of a finished attempt is aborted", async () => {
  const { emit, aborts } = watch();
  await emit([started], "resumed", "agent:main:lubdub:task-1");
  assert.deepEqual(aborts, ["agent:main:lubdub:task-1"]);
});
