"""Runs a node as a trio task, by answering its driver's requests."""

import queue
import threading
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

import outcome
import trio

from irispipe.runtime.driver import Driver, OffLoop, Pause, Sleep
from irispipe.system import Timer
from irispipe.transport.link import Link

FLUSH_NS = 100_000
"""Back-to-back packets and credits are batched for this long."""
TURN_NS = 500_000
"""A busy node keeps the event loop for this long, since a pass through trio costs many packets."""


class NodeThread:
    """The one thread on which all hooks of a blocking node run."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._token = trio.lowlevel.current_trio_token()
        threading.Thread(target=self._serve, name=f"irispipe {name}", daemon=True).start()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job

    async def call(self, function: Callable[[], Any]) -> Any:
        """Return what `function` does. If cancelled, leave it to finish before the next call."""
        waiting = [trio.lowlevel.current_task()]

        def resume(result: outcome.Outcome[Any]) -> None:
            if waiting:
                trio.lowlevel.reschedule(waiting.pop(), result)

        def job() -> None:
            result = outcome.capture(function)
            outcome.capture(self._token.run_sync_soon, resume, result)  # The run may be over.

        def abandon(_: Any) -> trio.lowlevel.Abort:
            waiting.clear()
            return trio.lowlevel.Abort.SUCCEEDED

        self._jobs.put(job)
        return await trio.lowlevel.wait_task_rescheduled(abandon)

    def close(self) -> None:
        self._jobs.put(None)


class NodeTask:
    def __init__(self, driver: Driver, links: Sequence[Link], alone: bool) -> None:
        """`links` are all those of the process, since a long step holds up every one of them."""
        self.driver = driver
        self.thread = NodeThread(driver.node.context.name) if driver.node.blocking else None
        self._links = links
        self._alone = alone
        self._woken = False
        self._parked: trio.lowlevel.Task | None = None
        self._sleep = trio.CancelScope()
        inlets = [*driver.inlets, *driver.feedback]
        self._busy_poll_ns = max((inlet.edge.busy_poll_ns for inlet in inlets), default=0)
        for inlet in inlets:
            inlet.wake = self.wake
        for outlet in driver.outputs.outlets:
            outlet.wake = self.wake

    async def call(self, function: Callable[[], Any]) -> Any:
        """Run `start` or `close` where the node's other hooks run."""
        return await self.thread.call(function) if self.thread else function()

    def wake(self) -> None:
        self._woken = True
        if self._parked:
            trio.lowlevel.reschedule(self._parked)
            self._parked = None

    def stop(self) -> None:
        self.driver.stopping = True
        self._sleep.cancel()

    async def drive(self) -> None:
        driver, links, timer = self.driver, self._links, None
        requests = driver.run()
        reply, turn_ends_ns = None, 0
        try:
            while True:
                try:
                    request = requests.send(reply)
                except StopIteration:
                    break
                finally:
                    reply, self._woken = None, False
                    for link in links:
                        link.flush()
                if request is Pause.PARK and self._woken:
                    request = Pause.FLUSH
                if request is Pause.FLUSH and (now_ns := perf_counter_ns()) < turn_ends_ns:
                    driver.flush_at_ns = now_ns + FLUSH_NS
                    continue
                if request is Pause.PARK:
                    await self._park()
                elif type(request) is OffLoop:
                    assert self.thread
                    reply = await self.thread.call(request.function)
                elif type(request) is Sleep:
                    timer = timer or Timer()
                    with trio.CancelScope() as self._sleep:
                        await timer.sleep_until(request.until_ns)
                else:
                    await trio.lowlevel.checkpoint()
                now_ns = perf_counter_ns()
                turn_ends_ns = now_ns + TURN_NS
                # After a wait there is probably a lone packet, which should leave at once.
                driver.flush_at_ns = now_ns + FLUSH_NS if request is Pause.FLUSH else 0
        finally:
            requests.close()
            if timer:
                timer.close()

    async def _park(self) -> None:
        if self._busy_poll_ns:
            await self._spin(perf_counter_ns() + self._busy_poll_ns)
        if not self._woken:
            self._parked = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(self._unpark)

    def _unpark(self, _: Any) -> trio.lowlevel.Abort:
        self._parked = None
        return trio.lowlevel.Abort.SUCCEEDED

    async def _spin(self, until_ns: int) -> None:
        await trio.lowlevel.checkpoint()
        while not self._woken and perf_counter_ns() < until_ns:
            if self._alone:
                for link in self._links:
                    link.channel.poll()
            else:
                await trio.lowlevel.checkpoint()
