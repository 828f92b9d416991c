"""Runs a job on a simulated clock: the same drivers and flow control, from one heap of events.

Each node has its own processor, edges take no time, and ties go to the event scheduled first. With
no trio, thread or socket involved, a run is exactly repeatable.
"""

import heapq
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from irispipe.edges.flow import DirectLink, Inlet, Outlet
from irispipe.launch.job import Job
from irispipe.launch.live import Live
from irispipe.launch.standstill import describe_standstill
from irispipe.measure.board import Board, Layout
from irispipe.packet import Emit
from irispipe.payload import Payload
from irispipe.planning.plan import NodePlan
from irispipe.runtime.driver import Driver
from irispipe.runtime.failure import Failure, failure_of, name_nodes
from irispipe.runtime.lifecycle import close_node, has_fed, make_driver, report_on
from irispipe.runtime.requests import OffLoop, Pause, Sleep
from irispipe.service import Service

EPOCH_NS = 10**9
"""Where the clock starts, since a counter of zero means "never"."""
FIRST_INTERVAL_NS = 100_000
STUCK_CLOCK_S = 5
_CLOCK_CHECK = 1024
"""The clock is looked at once in this many events, so that one slow hook never seems endless."""


class Processor:
    """One node's driver, and the cost of its steps."""

    def __init__(self, driver: Driver, plan: NodePlan, links: list[DirectLink]) -> None:
        self.driver, self.name, self.links = driver, plan.name, links
        self.requests = driver.run()
        self.reply: Any = None
        self.waits_for: Pause | Sleep | None = None
        self.ticket = -1
        """That of its one event in the heap that still counts."""
        self._service = plan.service or Service()
        self._sample = self._service.sampler(plan.name)
        self._cycles = driver.node.cycles
        self._owed_ns = 0.0
        driver.off_loop = True

    def step(self, request: OffLoop) -> int:
        """Run one step of a hook, and return when it ends. A source pays for what it yields."""
        began_ns, item, ended_ns = request.function()
        payload = request.payload
        if not self.driver.inlets:
            payload = item.payload if type(item) is Emit else item
        if isinstance(payload, Payload):
            self._owed_ns += self._sample(payload)
        cycles = self.driver.node.cycles
        self._owed_ns += self._service.cycles_ns(cycles - self._cycles)
        self._cycles, cost_ns = cycles, round(self._owed_ns)
        self._owed_ns -= cost_ns  # Fractions of a nanosecond add up over many packets.
        self.reply = began_ns, item, ended_ns + cost_ns
        return int(ended_ns + cost_ns)


class VirtualRun:
    def __init__(self, job: Job, tie_break: Callable[[], float] | None = None) -> None:
        self._job, self.now_ns = job, EPOCH_NS
        self._board = Board(Layout.of(job.plan))
        self._live = Live(job.plan, self._board, self._read_clock, FIRST_INTERVAL_NS)
        self._heap: list[tuple[int, float, int, Processor]] = []
        self._tickets = itertools.count()
        self._tie_break = tie_break or (lambda: 0)
        self.processors: list[Processor] = []
        self._failures: list[Failure] = []
        self._interrupts = 0
        self._clock_seen = 0, 0.0
        """A virtual time, and the real time at which the clock was first seen there."""

    def interrupt(self) -> None:
        """Drain the first time and stop the second. The third time, leave the running hook."""
        self._interrupts += 1
        if self._interrupts > 2:
            raise KeyboardInterrupt

    def abort(self) -> None:
        """Stop at once, as a second Ctrl-C does. Any thread may call it."""
        self._interrupts = max(self._interrupts, 2)

    def _read_clock(self) -> int:
        return self.now_ns

    def run(self) -> dict[str, Any]:
        plan, board = self._job.plan, self._board
        outlets = [Outlet(edge, board.senders[edge.index]) for edge in plan.edges]
        inlets = [Inlet(e, board.receivers[e.index], board.edge_times[e.index]) for e in plan.edges]
        links = list(map(DirectLink, outlets, inlets))
        for node in plan.nodes.values():
            if not self._failures and not self._interrupts:
                own = [links[edge.index] for edge in plan.edges if edge.receiver == node.name]
                self._guard(node.name, partial(self._start, node, inlets, outlets, own))
        if not self._failures and not self._interrupts:
            if failure := self._job.begin():
                self._failures.append(failure)
            else:
                self._simulate()
        for processor in self.processors:
            processor.requests.close()
            processor.driver.publish()
            sound = all(failure.nodes != [processor.name] for failure in self._failures)
            driver = processor.driver
            self._guard(processor.name, partial(driver.variables.run, close_node, driver, sound))
            self._live.own.nodes[processor.name].update(report_on(driver))
        return self._job.conclude(self._live, self._failures, self._interrupts > 0)

    def _guard(self, name: str, action: Callable[[], None]) -> bool:
        """Return whether `action` succeeded."""
        try:
            action()
            return True
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._failures.append(failure_of(error, [name]))
            return False

    def _start(
        self, node: NodePlan, inlets: list[Inlet], outlets: list[Outlet], links: list[DirectLink]
    ) -> None:
        driver = make_driver(
            node, inlets, outlets, self._board, self._job.setup(), self._read_clock
        )
        driver.node.context.virtual = True
        self.processors.append(processor := Processor(driver, node, links))
        for inlet in (*driver.inlets, *driver.feedback):
            inlet.wake = partial(self._wake, processor)
        for outlet in driver.outputs.outlets:
            outlet.wake = partial(self._wake, processor)
        self._schedule(processor, self.now_ns)
        driver.variables.run(driver.node.start)

    def _schedule(self, processor: Processor, at_ns: int) -> None:
        processor.ticket = next(self._tickets)
        heapq.heappush(self._heap, (at_ns, self._tie_break(), processor.ticket, processor))

    def _wake(self, processor: Processor) -> None:
        if processor.waits_for is Pause.PARK:
            processor.waits_for = None
            self._schedule(processor, self.now_ns)

    def _simulate(self) -> None:
        live, duration_s, heap = self._live, self._job.duration_s, self._heap
        stop_ns = float("inf") if duration_s is None else EPOCH_NS + round(duration_s * 1e9)
        live.begin()
        sample_ns, stopped, resumed = EPOCH_NS, False, itertools.count()
        while heap and self._interrupts < 2 and all(it.drains for it in self._failures):
            at_ns, _, ticket, processor = heap[0]
            if ticket != processor.ticket or (self._failures and not processor.driver.inlets):
                heapq.heappop(heap)
            elif sample_ns < at_ns and (stopped or sample_ns <= stop_ns):
                self.now_ns = sample_ns
                live.sample()
                sample_ns += live.rows.interval_ns
            elif not stopped and (self._interrupts or at_ns > stop_ns):
                self.now_ns, stopped = self.now_ns if self._interrupts else int(stop_ns), True
                self._stop_sources()
            else:
                self.now_ns = heapq.heappop(heap)[0]
                if duration_s is not None and not stopped and not next(resumed) % _CLOCK_CHECK:
                    self._watch_clock()
                resume = partial(processor.driver.variables.run, self._resume, processor)
                if not self._guard(processor.name, resume):
                    self._failures[-1].drains = has_fed(processor.driver)
        live.sample()
        parked = (it for it in self.processors if it.waits_for is Pause.PARK)
        waits = {it.name: edge for it in parked if (edge := it.driver.awaited_edge())}
        if waits and not heap and not self._failures:
            self._failures.append(describe_standstill(waits))

    def _watch_clock(self) -> None:
        """Fail a run whose `duration` would never come, because nothing in it takes time."""
        if self._clock_seen[0] != self.now_ns:
            self._clock_seen = self.now_ns, time.monotonic()
        elif time.monotonic() - self._clock_seen[1] > STUCK_CLOCK_S:
            names = [it.name for it in self.processors if not it.driver.inlets]
            message = (
                f"the virtual clock has stood at {(self.now_ns - EPOCH_NS) / 1e9:g} s for "
                f"{STUCK_CLOCK_S} s, so the duration can't end the run. Pace {name_nodes(names)}, "
                "give a node a service time, or leave the duration out."
            )
            self._failures.append(Failure(message, names))

    def _stop_sources(self) -> None:
        for processor in self.processors:
            processor.driver.stop()
            if isinstance(processor.waits_for, Sleep):
                self._schedule(processor, self.now_ns)

    def _resume(self, processor: Processor) -> None:
        reply, processor.reply, processor.waits_for = processor.reply, None, None
        try:
            request = processor.requests.send(reply)
        except StopIteration:
            request = None
        if isinstance(request, OffLoop):
            self._schedule(processor, processor.step(request))
        elif isinstance(request, Sleep):
            processor.waits_for = request
            self._schedule(processor, request.until_ns)
        elif request is Pause.PARK:
            processor.waits_for = request
        elif request is not None:
            self._schedule(processor, self.now_ns)
        processor.driver.publish()
        for link in processor.links:
            link.flush()
