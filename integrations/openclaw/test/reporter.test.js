import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { answered, start, started, until } from "./harness.js";

const chat = { idempotencyKey: "r1", sessionKey: "agent:main:chat" };
/** @type {import("./harness.js").Event} */
const tool = ["tool", { phase: "start", name: "exec", toolCallId: "c1", args: {} }];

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

  test("says once that there is no sidecar, keeps little, and catches up", async (t) => {
    const { sidecar, gateway, emit, serve } = await start(t, { listen: false });
    emit(chat, started, tool);
    for (let i = 0; i < 10_000; i++) emit({ idempotencyKey: `n${i}`, sessionKey: "agent:ops:chat" }, started, answered(""));
    await sleep(1200);
    assert.equal(gateway.logged.length, 1);
    assert.match(gateway.logged[0], /does not answer/);

    await serve();
    const { age_seconds: age } = await until(() => sidecar.reports.find(({ event }) => event === "tool"));
    assert.ok(age >= 1);
    assert.ok(sidecar.reports.length <= 5000);
    assert.equal(gateway.logged[1], "heartbeat-writer answers again");
  });

  test("tells a new sidecar of the open turns and calls", async (t) => {
    const { sidecar, emit } = await start(t);
    emit(chat, started, tool);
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
    emit(chat, started, answered(""));
    sidecar.agents = ["main"];
    await until(() => sidecar.reports.some(({ event }) => event === "end"));

    const ended = sidecar.requests.findIndex(({ body }) => body.reports?.length);
    const lists = sidecar.requests.slice(0, ended).map(({ body }) => body.open).filter((open) => open?.includes("r2"));
    assert.ok(lists.every((open) => open.includes("r1")), "a turn is open until its end has arrived");
    await until(() => gateway.logged.some((line) => line.includes("does not beat for ops")));
  });
});
