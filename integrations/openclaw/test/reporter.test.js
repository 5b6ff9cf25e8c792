import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { answered, billed, prepared, result, start, started, tool, until } from "./harness.js";

const chat = { idempotencyKey: "r1", sessionKey: "agent:main:chat" };

describe("the reporter", { concurrency: true }, () => {
  test("listens, aborts what is named, and leaves on purpose", async (t) => {
    const { sidecar, gateway, service, emit } = await start(t);
    assert.deepEqual((await until(() => sidecar.sentTo("/activity"))).open, [], "so the turns before a restart are gone");
    emit(chat, started);
    await until(() => sidecar.requests.some(({ body }) => `${body.listening} ${body.open}` === "main,ops r1"));

    sidecar.abort = [{ agent: "main", turn: "r1", reason: "it hangs" }];
    await until(() => gateway.aborts.length > 2);
    assert.deepEqual(gateway.logged, ["aborting the turn r1 of main: it hangs"]);

    await service.stop();
    assert.ok(sidecar.requests.some(({ body }) => `${body.leaving}` === "main,ops"));
    assert.ok(!sidecar.requests.some(({ path }) => path.endsWith("/claim")), "it starts no work unless it is told to");
  });

  test("says once that there is no sidecar, drops texts but no end or usage, and catches up", async (t) => {
    const { sidecar, gateway, emit, serve } = await start(t, { listen: false });
    const turns = 600;
    emit(chat, started, tool("c1"));
    for (let i = 0; i < turns; i++) {
      const run = { idempotencyKey: `n${i}`, sessionKey: `agent:ops:${i}` };
      emit(run, started, billed, tool("a"), result("a", "x".repeat(60_000)), ...answered("Done."));
    }
    await sleep(1200);
    assert.equal(gateway.logged.length, 1);
    assert.match(gateway.logged[0], /does not answer/);

    await serve();
    await until(() => sidecar.reports.filter(({ event }) => event === "end").length === turns);
    assert.equal(sidecar.reports.filter(({ usage }) => usage).length, turns);
    assert.ok(sidecar.reports.filter(({ text }) => text?.length === 60_000).length < turns / 2);
    assert.ok(sidecar.reports.find(({ call }) => call === "c1").age_seconds >= 1);
    assert.equal(gateway.logged[1], "heartbeat-writer answers again");
  });

  test("loses no end or usage to a report that is refused", async (t) => {
    const { sidecar, emit } = await start(t);
    await until(() => sidecar.sentTo("/activity"));
    emit(chat, started, billed, tool("a"), result("a", "refuse me"), ...answered("Done."));
    await until(() => sidecar.reports.some(({ event }) => event === "end") && sidecar.reports.some(({ usage }) => usage));
  });

  test("passes a nudge on once, and to Codex as a message", async (t) => {
    const { sidecar, gateway, service, emit } = await start(t);
    await until(() => sidecar.sentTo("/activity"));
    emit(chat, started, tool("a"));
    sidecar.nudge = [{ turn: "r1", text: "Try another way." }];
    let nudge = await service.finishTool("r1", result("a")[1]);
    while (!nudge) nudge = await sleep(10).then(() => service.nudgeOf("r1")); // a turn waits only a second for a busy machine
    assert.equal(nudge, "Try another way.");
    assert.equal(await service.nudgeOf("r1"), undefined);

    sidecar.nudge = [{ turn: "r2", text: "Stop." }];
    emit({ idempotencyKey: "r2", sessionKey: "agent:ops:chat" }, prepared("codex"), started, tool("a"), result("a"));
    assert.equal(await until(() => gateway.steered[0]), "Stop.");
  });

  test("tells a new sidecar of the open turns and calls", async (t) => {
    const { sidecar, emit } = await start(t);
    emit(chat, started, tool("c1"));
    await until(() => sidecar.reports.some(({ event }) => event === "tool"));
    await sleep(200);
    sidecar.requests = [];
    sidecar.id = "second";
    await until(() => sidecar.reports.length > 0);
    assert.deepEqual(sidecar.reports.map(({ event }) => event), ["start", "tool", "output"]);
  });

  test("loses no report to another agent's removal", async (t) => {
    const { sidecar, gateway, emit } = await start(t);
    await until(() => sidecar.sentTo("/activity"));
    emit({ idempotencyKey: "r2", sessionKey: "agent:ops:chat" }, started);
    emit(chat, started, ...answered("Done."));
    sidecar.agents = ["main"];
    await until(() => sidecar.reports.some(({ event }) => event === "end"));

    const ended = sidecar.requests.findIndex(({ body }) => body.reports?.length);
    const lists = sidecar.requests.slice(0, ended).map(({ body }) => body.open).filter((open) => open?.includes("r2"));
    assert.ok(lists.every((open) => open.includes("r1")), "a turn is open until its end has arrived");
    await until(() => gateway.logged.some((line) => line.includes("does not beat for ops")));
  });
});
