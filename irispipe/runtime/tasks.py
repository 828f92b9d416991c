"""Runs a node as a trio task, by answering its driver's requests."""

import queue
import threading
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

import outcome
import trio

from irispipe.runtime.driver import Driver
from irispipe.runtime.ends import Ends
from irispipe.runtime.flow import DirectLink
from irispipe.runtime.requests import OffLoop, Pause, Request, Sleep
from irispipe.system import Timer
from irispipe.transport.link import Link, ReceivingLink

FLUSH_NS = 100_000
"""Back-to-back packets and credits are batched for this long at least."""
FLUSH_NS_PER_PACKET = 1000
"""Deep edges allow longer: a third of the time that the smallest packets take to fill one."""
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
    def __init__(self, driver: Driver, ends: Ends, neighbours: "Sequence[NodeTask]") -> None:
        """`ends` and `neighbours` are all those of the process, itself included."""
        self.driver = driver
        self.thread = NodeThread(driver.node.context.name) if driver.node.blocking else None
        self._neighbours = neighbours
        self._links: list[DirectLink | Link] = [*ends.direct_links, *ends.links]
        self._incoming = [link for link in ends.links if isinstance(link, ReceivingLink)]
        self._requests = driver.run()
        self._early: outcome.Outcome[Request | None] | None = None
        capacity = min((edge.capacity for edge in ends.edges), default=0)
        self._flush_ns = min(max(capacity * FLUSH_NS_PER_PACKET, FLUSH_NS), TURN_NS)
        self._woken = False
        self._parked: trio.lowlevel.Task | None = None
        self._sleep = trio.CancelScope()
        inlets = [*driver.inlets, *driver.feedback]
        self._busy_poll_ns = max((inlet.edge.busy_poll_ns for inlet in inlets), default=0)
        for inlet in inlets:
            inlet.wake = self.wake
        for outlet in driver.outputs.outlets:
            outlet.wake = self.wake
        self.has_new_work = False
        """Whether it has been woken from a park, and has not run yet."""

    async def call(self, function: Callable[[], Any]) -> Any:
        """Run `start` or `close` where the node's other hooks run."""
        return await self.thread.call(function) if self.thread else function()

    def wake(self) -> None:
        self._woken = True
        if self._parked:
            trio.lowlevel.reschedule(self._parked)
            self._parked, self.has_new_work = None, True

    def stop(self) -> None:
        self.driver.stopping = True
        self._sleep.cancel()

    async def drive(self) -> None:
        reply, timer = None, None
        try:
            while request := self._next_request(reply):
                reply = None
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
                    await self._give_way(request is Pause.MAKE_WAY)
                # After a wait there is probably a lone packet, which should leave at once.
                if request is not Pause.FLUSH:
                    self.driver.flush_at_ns = 0
        finally:
            self._requests.close()
            self.driver.publish()
            if timer:
                timer.close()

    def start_early(self) -> None:
        """Take its next turn now, on the task that brought its input. That saves a pass of trio."""
        if self.has_new_work:
            self.has_new_work = False
            self._early = outcome.capture(self._take_turn, None)

    def _next_request(self, reply: Any) -> Request | None:
        early, self._early = self._early, None
        return early.unwrap() if early else self._take_turn(reply)

    def _take_turn(self, reply: Any) -> Request | None:
        """Run the driver until it has to wait, its turn is up or it has finished."""
        driver, turn_ends_ns = self.driver, perf_counter_ns() + TURN_NS
        while True:
            try:
                request = self._requests.send(reply)
            except StopIteration:
                return None
            finally:
                reply, self._woken = None, False
                for incoming in self._incoming if driver.wary and not self.thread else ():
                    incoming.busy_until_ns = driver.ended_ns
                for link in self._links:
                    link.flush()
                driver.publish()
            if request is Pause.PARK and self._woken:
                request = Pause.FLUSH
            if request is Pause.MAKE_WAY:
                if self._others_have_new_work():
                    return request
            elif request is not Pause.FLUSH:
                return request
            now_ns = perf_counter_ns()
            if request is Pause.FLUSH:
                driver.flush_at_ns = now_ns + self._flush_ns
            if now_ns > turn_ends_ns:
                return request

    def _others_have_new_work(self) -> bool:
        return len(self._neighbours) > 1 and any(task.has_new_work for task in self._neighbours)

    async def _give_way(self, to_new_work: bool) -> None:
        """Let others run: with `to_new_work`, until a packet has had time to pass them all."""
        for _ in self._neighbours:
            await trio.lowlevel.checkpoint()
            if not (to_new_work and self._others_have_new_work()):
                break

    async def _park(self) -> None:
        if self._busy_poll_ns:
            await self._spin(perf_counter_ns() + self._busy_poll_ns)
        if not self._woken:
            self._parked = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(self._unpark)
            self.has_new_work = False

    def _unpark(self, _: Any) -> trio.lowlevel.Abort:
        self._parked = None
        return trio.lowlevel.Abort.SUCCEEDED

    async def _spin(self, until_ns: int) -> None:
        while not self._woken and (now_ns := perf_counter_ns()) < until_ns:
            await trio.lowlevel.checkpoint()
            turn_ends_ns = now_ns + (TURN_NS if len(self._neighbours) == 1 else 0)
            while not self._woken:
                for link in self._incoming:
                    link.peek()
                if perf_counter_ns() > turn_ends_ns:
                    break
