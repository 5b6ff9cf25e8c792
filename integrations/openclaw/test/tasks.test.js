import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { aborted, answered, ended, failed, prepared, refused, result, start, started, tool, until } from "./harness.js";

const task = { id: "a/b", token: 1, description: "/reset the counters" };

/**
 * Gives main a task, and waits for its run.
 * @param {import("node:test").TestContext} t
 * @param {{timeout_seconds?: number, model?: string}} [more]
 */
async function startTask(t, { timeout_seconds, model } = {}) {
  const rig = await start(t, { tasks: true });
  rig.sidecar.claims.main.push({ task, timeout_seconds });
  if (model) rig.sidecar.canned["/agents/main/model?tier=complex"] = [[200, { model }]];
  const run = await until(() => rig.gateway.runs[0]);
  /** @param {string} verb */
  const stored = (verb) => until(() => rig.sidecar.sentTo(`/tasks/a/b/${verb}`));
  return { ...rig, run, stored };
}

describe("a task", { concurrency: true }, () => {
  test("has the whole reply as its result, however long the store is away", async (t) => {
    const { sidecar, emit, run, stored } = await startTask(t, { model: "fake/m2" });
    assert.match(run.message, /^[^/].*\n\n\/reset the counters$/);
    assert.equal(run.model, "fake/m2");
    sidecar.canned["/tasks/a/b/complete"] = [[503, { code: "unavailable" }]];
    const text = "long ".repeat(2000).trim();
    emit(run, started, ["assistant", { text }], ended(`${text.slice(0, 4095)}…`));

    assert.deepEqual(await stored("complete"), { token: 1, result: text, model: "fake/m2" });
    await until(() => sidecar.reports.at(-1).event === "end");
    assert.deepEqual([sidecar.reports[0].task, sidecar.reports[0].token], ["a/b", 1]);
  });

  test("has the whole reply when the cut falls in white space", async (t) => {
    const { emit, run, stored } = await startTask(t);
    const text = `start${" ".repeat(5000)}end`;
    emit(run, started, ["assistant", { text }], ended("start…"));
    assert.equal((await stored("complete")).result, text);
  });

  test("is not completed with a reply that was cut", async (t) => {
    const { emit, run, stored } = await startTask(t);
    emit(run, started, tool("a"), result("a"), ended(`${"x".repeat(4095)}…`));
    const { error, permanent } = await stored("fail");
    assert.match(error, /cut its reply/);
    assert.equal(permanent, true);
  });

  test("that yields to sub-agents has the reply of the run that carries on", async (t) => {
    const { sidecar, emit, run, stored } = await startTask(t);
    emit(run, started, tool("a", "sessions_yield"), ["lifecycle", { phase: "end", yielded: true, terminalReply: { text: "One moment." } }]);
    await until(() => sidecar.reports.some((report) => report.tool === "sessions_yield" && report.unseen));
    emit({ ...run, idempotencyKey: "announce" }, started, ...answered("42"));
    assert.equal((await stored("complete")).result, "42");
  });

  test("has its result sent as it is, even if that is no text", async (t) => {
    const { emit, run, stored } = await startTask(t);
    emit(run, started, ...answered("half \ud83d"));
    assert.equal((await stored("complete")).result, "half \ud83d");
  });

  test("fails for good if its result is refused", async (t) => {
    const { sidecar, emit, run, stored } = await startTask(t);
    sidecar.canned["/tasks/a/b/complete"] = [[400, { code: "invalid", message: "too long" }]];
    emit(run, started, ...answered("x"));
    assert.deepEqual(await stored("fail"), { token: 1, error: "its result was refused: too long", permanent: true });
  });

  test("that is refused cools the agent, if lubdub chose no model", async (t) => {
    const { emit, run, stored } = await startTask(t);
    emit(run, started, refused("billing", "No credit"), failed("No credit"));
    assert.deepEqual(await stored("fail"), { token: 1, error: "No credit (failoverReason: billing)" });
  });

  test("does not sit out a long retry time", async (t) => {
    const { gateway, emit, run, stored } = await startTask(t, { model: "fake/m1" });
    emit(run, started, refused("rate_limit", "Slow down"), ["run_status", { phase: "retrying", delayMs: 60_000 }]);
    assert.deepEqual(gateway.aborts, []);
    emit(run, started, refused("rate_limit", "Slow down"), ["run_status", { phase: "retrying", delayMs: 3_600_000 }]);
    assert.equal(gateway.aborts[0], run.sessionKey);
    emit(run, aborted);
    const { error, model, retry_after_seconds } = await stored("fail");
    assert.deepEqual([error, model, retry_after_seconds], ["Slow down (failoverReason: rate_limit)", "fake/m1", 3600]);
  });

  test("is not left to a retry in which Codex has forgotten it", async (t) => {
    const { gateway, emit, run, stored } = await startTask(t);
    emit(run, prepared("codex"), started, ["lifecycle", { phase: "finishing", error: "last status: 429" }]);
    emit(run, ["run_status", { phase: "retrying", delayMs: 900 }]);
    assert.equal(gateway.aborts[0], run.sessionKey);
    emit(run, aborted);
    assert.equal((await stored("fail")).error, "last status: 429");
  });

  /** @type {[string, import("./harness.js").Event[]][]} */
  const doubts = [
    ["no model has answered it", [ended("Usage: /login")]],
    ["cut off", [["assistant", { text: "Step 1" }], ["lifecycle", { phase: "end", stopReason: "length" }]]],
    ["as blocked", [tool("a"), result("a"), ["lifecycle", { phase: "end", livenessState: "blocked" }]]],
  ];
  for (const [why, events] of doubts) {
    test(`is not completed on a doubt: ${why}`, async (t) => {
      const { emit, run, stored } = await startTask(t);
      emit(run, started, ...events);
      assert.match((await stored("fail")).error, new RegExp(why));
    });
  }

  for (const endsEarly of [false, true]) {
    test(`has the reply that follows a background command, which ends ${endsEarly ? "in" : "after"} the run`, async (t) => {
      const { sidecar, gateway, emit, run, stored } = await startTask(t);
      const command = spawn("cat");
      const finish = () => once(command.stdin.end() && command, "exit");
      emit(run, started, tool("a"), result("a", "still running", { status: "running", pid: command.pid }));
      if (endsEarly) await finish();
      emit(run, ...answered("I have started the tests."));
      if (!endsEarly) await until(() => sidecar.reports.some((report) => report.tool === "exec, in the background")).then(finish);
      emit(await until(() => gateway.runs[1]), started, ...answered("They pass."));
      assert.equal((await stored("complete")).result, "They pass.");
    });
  }

  test("waits for an approval, and asks for the result if the model then says nothing", async (t) => {
    const { sidecar, gateway, emit, run, stored } = await startTask(t);
    emit(run, started, tool("a"), result("a", "Approval required", { status: "approval-pending" }), ...answered("I have asked."));
    await until(() => sidecar.reports.some((report) => report.for === "a person's approval"));
    emit({ ...run, idempotencyKey: "approved" }, started, ["assistant", { text: "NO_REPLY" }], ended(""));
    emit(await until(() => gateway.runs[1]), started, ...answered("Deployed."));
    assert.equal((await stored("complete")).result, "Deployed.");
  });

  test("waits for its sub-agent, which ends with the attempt", async (t) => {
    const { sidecar, gateway, service, emit, run } = await startTask(t);
    const child = { idempotencyKey: "child", sessionKey: "agent:main:subagent:1" };
    emit(run, started);
    service.turns.spawn({ runId: "child", sessionKey: child.sessionKey, requester: run.sessionKey });
    emit(child, started);
    emit(run, ...answered("It is being done."));
    await until(() => sidecar.reports.some((report) => report.for === "its sub-agents"));
    assert.equal(sidecar.reports.find(({ turn }) => turn === "child").parent, run.idempotencyKey);
    sidecar.abort = [{ agent: "main", turn: run.idempotencyKey, reason: "it was cancelled" }];
    await until(() => gateway.aborts.includes(child.sessionKey));
    assert.equal(sidecar.sentTo("/tasks/a/b/complete"), undefined);
  });

  test("ends at its timeout", async (t) => {
    const { gateway, emit, run, stored } = await startTask(t, { timeout_seconds: 5 }); // its run has to start first
    emit(run, started);
    await until(() => gateway.aborts.length);
    emit(run, aborted);
    assert.equal((await stored("fail")).timed_out, true);
  });

  test("whose claim is lost while it is queued is aborted as it starts", async (t) => {
    const { sidecar, gateway, emit, run } = await startTask(t);
    sidecar.abort = [{ agent: "main", turn: run.idempotencyKey, reason: "it was cancelled" }];
    await until(() => sidecar.reports.some(({ event }) => event === "end"));
    gateway.aborts = [];
    emit(run, started);
    assert.deepEqual(gateway.aborts, [run.sessionKey]);
  });

  test("is never run by two agents at once", async (t) => {
    const { sidecar, gateway, emit, run } = await startTask(t);
    emit(run, started);
    sidecar.claims.ops.push({ task: { ...task, token: 2 } });
    await until(() => gateway.aborts.includes(run.sessionKey));
    await sleep(200);
    assert.equal(gateway.runs.length, 1);
    emit(run, aborted);
    assert.match((await until(() => gateway.runs[1])).sessionKey, /^agent:ops:/);
  });

  test("is handed back when the plugin stops", async (t) => {
    const { gateway, service, emit, run, stored } = await startTask(t);
    emit(run, started);
    void service.stop();
    await until(() => gateway.aborts.length);
    emit(run, aborted);
    await stored("hand-back");
  });

  test("is handed back when a draining gateway ends it", async (t) => {
    const { gateway, emit, run, stored } = await startTask(t);
    gateway.draining = true;
    emit(run, started, aborted);
    await stored("hand-back");
  });

  test("is handed back if the gateway will not start it", async (t) => {
    const { sidecar, gateway } = await start(t, { tasks: true });
    gateway.refusal = new Error("no model override");
    sidecar.claims.main.push({ task });
    await until(() => sidecar.sentTo("/tasks/a/b/hand-back"));
    assert.match(gateway.logged[0], /main cannot start it: no model override/);
  });

  test("is claimed only for a free slot", async (t) => {
    const { sidecar, gateway, emit } = await start(t, { tasks: true, slots: 1 });
    sidecar.claims = { main: [{ task }], ops: [{ task: { ...task, id: "other" } }] };
    const first = await until(() => gateway.runs[0]);
    await sleep(1300);
    assert.equal(sidecar.claims.main.length + sidecar.claims.ops.length, 1);
    emit(first, started, ...answered("Done."));
    await until(() => gateway.runs[1]);
  });
});
