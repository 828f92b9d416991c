"""Runs a node as a trio task, by answering its driver's requests."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import outcome
import trio

from irispipe.edges.flow import DirectLink
from irispipe.edges.link import Link, ReceivingLink
from irispipe.measure import board
from irispipe.runtime.driver import Driver
from irispipe.runtime.requests import OffLoop, Pause, Request, Sleep
from irispipe.runtime.threads import Call, NodeThread
from irispipe.system import Timer

FLUSH_NS = 100_000
"""Back-to-back packets and credits are batched for this long at least."""
FLUSH_NS_PER_PACKET = 1000
"""Deep edges allow longer: a third of the time that the smallest packets take to fill one."""
TURN_NS = 500_000
"""A busy node keeps the event loop for this long, since a pass through trio costs many packets."""
RELAY_NS = 100_000
"""No further turn begins this long after a pass through trio, which alone sees timers and input."""
PATIENCE_S = 0.001
"""How long the loop stands still for a blocking node's turn, should a quick step wait after all."""


class Crew:
    """The node tasks of one process."""

    def __init__(self) -> None:
        self.tasks: list[NodeTask] = []
        self.relaying = False

    @trio.lowlevel.enable_ki_protection
    def relay(self, caller: "NodeTask | None" = None, reply: Any = None) -> None:
        """Take the caller's turn, and then those of the tasks that wake, with no pass of trio."""
        self.relaying, ends_ns = True, perf_counter_ns() + RELAY_NS
        going = not caller or caller.step(reply, own=True)
        while going and (woken := [task for task in self.tasks if task.has_new_work]):
            going = all(it.step(own=it is caller) and perf_counter_ns() < ends_ns for it in woken)
        self.relaying = False
        for task in self.tasks:
            if task.has_new_work:
                task.resume()

    def has_new_work(self) -> bool:
        return any(task.has_new_work for task in self.tasks)


class NodeTask:
    def __init__(self, driver: Driver, ends: Any, crew: Crew) -> None:
        """`ends` are all those of the process."""
        self.driver = driver
        self.thread = NodeThread(driver.node.context.name) if driver.node.blocking else None
        self._crew = crew
        self._links: list[DirectLink | Link] = [*ends.direct_links, *ends.links]
        self._incoming = [link for link in ends.links if isinstance(link, ReceivingLink)]
        self._requests = driver.run()
        self._unanswered: outcome.Outcome[Request | Call | None] | None = None
        """How its last turn ended, until its trio task has seen to that."""
        capacity = min((edge.capacity for edge in ends.edges), default=0)
        least_ns = TURN_NS if self.thread else FLUSH_NS
        self._flush_ns = min(max(capacity * FLUSH_NS_PER_PACKET, least_ns), TURN_NS)
        self._woken = self._idle = self._finished = False
        self._activity = 0, 0
        self.checks_in_step = 0
        """Through how many checks one step of a hook has gone on since it was told to stop."""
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
        if self.thread:
            return await self.thread.begin(function).wait()
        return self.driver.variables.run(function)

    def wake(self) -> None:
        self._woken = True
        if self._idle:
            self.has_new_work = True
            if not self._crew.relaying:  # In a relay, this may be a blocking node's thread.
                self.resume()

    def resume(self) -> None:
        if self._parked:
            trio.lowlevel.reschedule(self._parked)
        self._parked, self._idle = None, False

    def stop(self) -> None:
        self.driver.stop()
        self._sleep.cancel()

    def count_idle_check(self) -> None:
        """Count, for the launcher, for how many checks in a row the node has only waited."""
        driver, counters = self.driver, self.driver.counters
        taken = sum(inlet.taken for inlet in (*driver.inlets, *driver.feedback))
        before, self._activity = self._activity, (driver.ended_ns, taken)
        idle = (self._parked or self._finished) and before == self._activity
        edge = driver.awaited_edge() if idle and not self._finished else None
        counters[board.IDLE_CHECKS] = counters[board.IDLE_CHECKS] + 1 if idle else 0
        counters[board.AWAITED_EDGE] = edge.index + 1 if edge else 0
        in_step = not (self._parked or self._finished) and before == self._activity
        self.checks_in_step = self.checks_in_step + 1 if in_step and driver.stopping else 0

    async def drive(self) -> None:
        reply, timer = None, None
        try:
            while request := self._next_request(reply):
                reply = None
                if request is Pause.PARK:
                    await self._park()
                elif type(request) is OffLoop:
                    reply = await self.call(request.function)
                elif type(request) is Call:
                    reply = await request.wait()
                elif type(request) is Sleep:
                    timer = timer or Timer()
                    with trio.CancelScope() as self._sleep:
                        await timer.sleep_until(0 if self.driver.stopping else request.until_ns)
                else:
                    await self._give_way(request is Pause.MAKE_WAY)
                # After a wait there is probably a lone packet, which should leave at once.
                if request is not Pause.FLUSH:
                    self.driver.flush_at_ns = 0
        finally:
            self.has_new_work = self._idle = False
            self._finished = True
            self._requests.close()
            self.driver.publish()
            if timer:
                timer.close()

    def step(self, reply: Any = None, own: bool = False) -> bool:
        """Take a turn, on its `own` trio task or another. Return whether it ended in a wait."""
        if self.has_new_work:
            self.driver.flush_at_ns = 0
        self.has_new_work = self._idle = False
        result = outcome.capture(self.driver.variables.run, self._take_turn, reply)
        request = result.value if isinstance(result, outcome.Value) else None
        if request is Pause.PARK and (own or self._parked) and not self._busy_poll_ns:
            self._idle = True
        else:
            self._unanswered = result
            self.resume()
        return request is Pause.PARK or type(request) is Sleep

    def _next_request(self, reply: Any) -> Request | Call | None:
        if not self._unanswered:
            self._crew.relay(self, reply)
        result, self._unanswered = self._unanswered, None
        return result.unwrap() if result else Pause.PARK

    def _take_turn(self, reply: Any) -> Request | Call | None:
        """Run the driver until it has to wait, its turn is up or it has finished."""
        driver, turn_ends_ns = self.driver, perf_counter_ns() + TURN_NS
        request: Request | Call | None
        while True:
            try:
                request = self._answer(reply)
                if self.thread and type(request) is OffLoop and request.quick:
                    request = self.thread.begin(request.function, self._answer).stand_by(PATIENCE_S)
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
                if self._crew.has_new_work():
                    return request
            elif request is not Pause.FLUSH:
                return request
            now_ns = perf_counter_ns()
            if request is Pause.FLUSH:
                driver.flush_at_ns = now_ns + self._flush_ns
            if now_ns > turn_ends_ns:
                return request

    def _answer(self, reply: Any) -> Request | None:
        try:
            return self._requests.send(reply)
        except StopIteration:
            return None

    async def _give_way(self, to_new_work: bool) -> None:
        """Let others run: with `to_new_work`, until a packet has had time to pass them all."""
        for _ in self._crew.tasks:
            await trio.lowlevel.checkpoint()
            if not (to_new_work and self._crew.has_new_work()):
                break

    async def _park(self) -> None:
        if self._woken:  # Its relay ended so that trio may run other tasks.
            await trio.lowlevel.checkpoint()
            return
        if self._busy_poll_ns:
            await self._spin(perf_counter_ns() + self._busy_poll_ns)
        if not self._woken:
            self._parked, self._idle = trio.lowlevel.current_task(), True
            await trio.lowlevel.wait_task_rescheduled(self._unpark)

    def _unpark(self, _: Any) -> trio.lowlevel.Abort:
        self._parked, self._idle, self.has_new_work = None, False, False
        return trio.lowlevel.Abort.SUCCEEDED

    async def _spin(self, until_ns: int) -> None:
        while not self._woken and (now_ns := perf_counter_ns()) < until_ns:
            await trio.lowlevel.checkpoint()
            turn_ends_ns = now_ns + (TURN_NS if len(self._crew.tasks) == 1 else 0)
            while not self._woken:
                for link in self._incoming:
                    link.peek()
                if perf_counter_ns() > turn_ends_ns:
                    break
