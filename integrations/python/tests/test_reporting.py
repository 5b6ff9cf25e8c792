"""Turns and claims against a sidecar that the test plays."""

import asyncio
import contextlib
import contextvars
import os
import queue
import threading
import unittest
from collections.abc import AsyncIterator, Iterator
from typing import Any
from unittest import mock

import lubdub
from lubdub import _helpers, _link, _turn


class Reporting(unittest.IsolatedAsyncioTestCase):
    def setUp(self) -> None:
        self.reports: list[dict[str, Any]] = []
        self.posts: list[tuple[str, dict[str, Any]]] = []
        self.aborts: list[dict[str, str]] = []
        self.braked = False
        self.up = threading.Event()
        self.up.set()
        self.server = mock.Mock(post=self.post)
        self.link = _link.Link(self.server)
        patch = mock.patch.object(_turn, "sidecar", lambda: self.link)
        patch.start()
        self.addCleanup(patch.stop)

    def post(self, *path: str, **body: Any) -> object:
        self.up.wait()
        self.posts.append((path[-1], body))
        self.reports += body.get("reports", [])
        if self.braked:
            self.aborts += [{"turn": report["turn"], "reason": "stopped"} for report in body.get("reports", [])]
        return {"sidecar": "s", "abort": self.aborts}

    def sent(self, event: str, key: str) -> list[Any]:
        return [report.get(key) for report in self.reports if report["event"] == event]

    async def until(self, event: str, count: int = 1) -> None:
        while len(self.sent(event, "turn")) < count:
            await asyncio.sleep(0.01)

    async def test_a_braked_turn_starts_no_model_call(self) -> None:
        self.braked = True
        with mock.patch.object(_turn, "PATIENCE", 60), self.assertRaises(lubdub.Aborted), lubdub.turn("a") as turn, turn.model():
            self.fail("the model was called")

    async def test_a_full_queue_keeps_every_end_and_usage(self) -> None:
        self.up.clear()
        with mock.patch.object(_link, "MAX_QUEUED", 50_000), mock.patch.object(_turn, "PATIENCE", 0):
            self.link._limit = 50_000
            for _ in range(200):
                with lubdub.turn("a") as turn, turn.model() as call:
                    turn.output("word " * 1000)
                    call.usage = {"output": 1}
        self.up.set()
        await self.until("end", 200)
        self.assertEqual(self.sent("result", "usage"), [{"output": 1}] * 200)
        self.assertLess(len(self.sent("output", "text")), 100)

    async def test_streamed_text_arrives_whole_and_in_order(self) -> None:
        with lubdub.turn("a") as turn:
            for number in range(1000):
                turn.output(f"{number} ")
        await self.until("end")
        self.assertEqual("".join(self.sent("output", "text")).split(), [str(number) for number in range(1000)])

    async def test_a_generator_may_end_in_another_context(self) -> None:
        def reply() -> Iterator[str]:
            with lubdub.turn("a"):
                yield "word"

        words = reply()
        next(words)
        self.assertEqual(contextvars.Context().run(list, words), [])
        with lubdub.turn("a"):
            pass
        await self.until("end", 2)
        self.assertEqual((self.sent("end", "outcome"), self.sent("start", "parent")), (["ok", "ok"], [None, None]))

    async def stream(self) -> AsyncIterator[None]:
        with lubdub.turn("a") as turn:
            yield
            self.aborts.append({"turn": turn.id, "reason": "hung"})
            await asyncio.Event().wait()

    async def test_an_abort_cancels_whichever_task_runs_a_generator(self) -> None:
        stream = self.stream()
        await anext(stream)

        async def read() -> None:
            await anext(stream)

        with self.assertRaises(lubdub.Aborted):
            await asyncio.create_task(read())

    async def test_an_abort_ends_a_generator_at_rest_and_spares_its_reader(self) -> None:
        stream = self.stream()
        await anext(stream)
        await self.until("start")
        self.aborts.append({"turn": self.sent("start", "turn")[0], "reason": "hung"})
        await self.until("end")
        self.assertEqual(self.sent("end", "outcome"), ["aborted"])

    async def test_a_generator_waits_for_its_reader_only_while_it_rests(self) -> None:
        async def reply() -> AsyncIterator[None]:
            with lubdub.turn("a"):
                yield
                await asyncio.Event().wait()

        async def read() -> None:
            await anext(stream, None)

        stream = reply()
        await read()
        await self.until("wait")
        reading = asyncio.create_task(read())
        await self.until("result")
        self.assertEqual((self.sent("wait", "for"), self.sent("result", "call")), (["its reader"], self.sent("wait", "call")))
        reading.cancel()

    async def test_an_abort_reaches_through_a_context_manager(self) -> None:
        @contextlib.contextmanager
        def watched() -> Iterator[lubdub.Turn]:
            with lubdub.turn("a") as turn:
                yield turn

        with self.assertRaises(lubdub.Aborted), watched() as turn:
            self.aborts.append({"turn": turn.id, "reason": "hung"})
            await asyncio.Event().wait()

    async def test_a_waiter_is_awake_unless_other_code_blocks_its_loop(self) -> None:
        with lubdub.turn("a") as turn, turn.wait("an approval"):

            async def block() -> bool:
                return turn._is_awake() and turn._is_awake()

            self.assertTrue(await block())
            self.assertFalse(await asyncio.create_task(block()))
            while not any(body["open"] == [turn.id] and "wait_seconds" in body for _, body in self.posts):
                await asyncio.sleep(0.01)

    async def test_with_no_sidecar_a_call_renews_its_claim_for_its_allowance_and_a_repeat_is_no_step(self) -> None:
        self.server.get.return_value = {"model_expect_seconds": 0, "tool_expect_seconds": 3600, "renew_wait_seconds": 0}

        async def renewals(count: int) -> list[dict[str, Any]]:
            self.posts.clear()
            while len(found := [body for verb, body in self.posts if verb == "progress"]) < count:
                await asyncio.sleep(0.01)
            return found

        with mock.patch.object(_turn, "sidecar", lambda: None), self.claim()._handled(), lubdub.turn("a") as turn:
            for _ in range(3):
                with turn.tool("look", "private") as call:
                    call.result = "private"
            with turn.tool("build", "private"):
                # It declares nothing, which would replace a silence that the handler has declared.
                self.assertEqual((await renewals(3))[-1], {"token": 1, "doing": "working, at step 1", "waited": False})
            with turn.model():
                await renewals(1)
                await asyncio.sleep(1.2)
                self.assertLessEqual(len([verb for verb, _ in self.posts if verb == "progress"]), 2)

    async def test_all_claims_and_turns_share_one_poll(self) -> None:
        answer: queue.Queue[object] = queue.Queue()
        polls: list[dict[str, Any]] = []

        def post(*path: str, **body: Any) -> object:
            if "wait_seconds" not in body:
                return self.post(*path, **body)
            polls.append(body)
            return answer.get()

        self.server.post = post
        kept, lost = self.claim("kept"), self.claim("lost")
        with lubdub.turn("b") as turn, kept._handled(), lost._handled():
            while not polls or len(polls[-1]["claims"]) < 2:
                await asyncio.sleep(0.01)
            count = len(polls)
            await asyncio.sleep(4 * _link.TICK)
            self.assertEqual((len(polls), polls[-1]["open"], len(self.posts)), (count, [turn.id], 1))
            for _ in polls:
                answer.put({"sidecar": "s", "abort": [], "lost": [{"task": "lost", "token": 1, "reason": "cancelled"}]})
            await asyncio.to_thread(lost.cancelled.wait)
            self.assertFalse(kept.cancelled.is_set())

    async def test_a_child_goes_on_while_its_host_is_away_and_serves_its_claim_after(self) -> None:
        answer: queue.Queue[object] = queue.Queue()
        self.server.get = lambda *_, **__: answer.get()
        worker = mock.patch.dict(os.environ, LUBDUB_WORKER=f"{os.getppid()} http://unused")
        with worker, mock.patch.object(_helpers, "_server", lambda _: self.server), lubdub.turn("a"):
            answer.put([{"agent": "b", "task": "another's", "token": 1}, {"agent": "a", "task": "t", "token": 2}])
            await self.until("output")
        self.assertEqual([self.sent("output", key) for key in ("task", "token", "helper")], [["t"], [2], [True]])

    def claim(self, id: str = "t") -> lubdub.Claim:
        return lubdub.Claim(self.link, {"task": {"id": id, "claimed_by": "a", "token": 1, "description": "", "attempts": 0}})

    async def test_progress_goes_on_in_an_outage_and_its_checkpoint_is_stored_after(self) -> None:
        claim = self.claim()
        self.up.clear()
        for number in range(100):
            claim.progress(checkpoint=str(number), expect=60)
        claim.progress(step="last")
        self.up.set()
        while not self.posts or "step" not in self.posts[-1][1]:
            await asyncio.sleep(0.01)
        self.assertEqual(self.posts[-1], ("progress", {"token": 1, "patience": 0, "step": "last", "checkpoint": "99"}))

    async def test_a_result_counts_unless_the_handler_knew_that_it_was_stopped(self) -> None:
        for knew, verb in (False, "complete"), (True, "fail"):
            claim = self.claim()
            claim._cancel(lubdub.Aborted("looping"))
            if knew:
                self.assertTrue(claim.cancelled.is_set())
            with self.assertLogs("lubdub") if knew else contextlib.nullcontext():
                claim._deliver("an answer")
            self.assertEqual(self.posts[-1][0], verb)
