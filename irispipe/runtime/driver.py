"""Drives one node: picks its next input, runs its hooks, stamps and routes what they yield.

It does no I/O and is handed its clock. `Driver.run` is a generator of requests to a scheduler.
"""

import inspect
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from types import GeneratorType
from typing import Any, TypeAlias

from irispipe.measure import board
from irispipe.measure.histogram import Histogram
from irispipe.node import Node, Source
from irispipe.packet import NO_TIME, Emit, Gap, Packet, Progress
from irispipe.runtime.flow import END, Inlet, Mark
from irispipe.runtime.outputs import Outputs, span_of

SLOW_STEP_NS = 100_000
WARY_STEPS = 16
"""After one slow step, this many more are expected to be slow."""
_DONE: Any = object()


class Pause(Enum):
    PARK = auto()
    """Resume when one of the node's edges has called `wake`."""
    FLUSH = auto()
    """Send what is batched, and let other nodes run if it is their turn."""
    MAKE_WAY = auto()
    """A long step may follow: send what is batched, and let what was just sent be handled first."""
    GIVE_WAY = auto()
    """Let other nodes run now."""


@dataclass(slots=True)
class Sleep:
    """Resume at this wall time, or when the driver is told to stop."""

    until_ns: int


@dataclass(slots=True)
class OffLoop:
    """Call this on the node's own thread, and resume with its result."""

    function: Callable[[], Any]


Request: TypeAlias = Pause | Sleep | OffLoop
Steps: TypeAlias = Generator[Request, Any, None]


def _steps_of(hook: Callable[..., Any], *arguments: Any) -> Generator[Any, None, None]:
    """Make any hook a generator, so that all its work happens in timed steps."""
    yield from _as_items(hook(*arguments))


def _as_items(result: Any) -> Any:
    if type(result) is GeneratorType or isinstance(result, (list, tuple, Iterator)):
        return result
    return () if result is None else (result,)


class Driver:
    def __init__(
        self,
        node: Node,
        index: int,
        inlets: Sequence[Inlet],
        outputs: Outputs,
        counters: memoryview,
        paths: Mapping[int, Histogram],
        clock: Callable[[], int],
    ) -> None:
        self.node, self.index, self.outputs = node, index, outputs
        self.inlets = [inlet for inlet in inlets if not inlet.edge.delay_ns]
        self.feedback = [inlet for inlet in inlets if inlet.edge.delay_ns]
        self.counters, self.paths, self.clock = counters, paths, clock
        self.stopping = False
        """Set it to end a source's stream early."""
        self.flush_at_ns = 0
        """Set by the scheduler: when to ask for the next `FLUSH`."""
        self.unfinished: list[Generator[Any, None, None]] = []
        """Hooks that have begun and not ended. Close them before the node."""
        self._wary = WARY_STEPS
        self._busy_ns, self._ended_ns = counters[board.BUSY_NS], 0
        self._input_ns = NO_TIME
        self._pace = node.pace() if isinstance(node, Source) and not self.inlets else None
        live = isinstance(node, Source) and node.live
        self._plain_source = not (self._pace or live or self.feedback or outputs.carry_progress)
        self._in_one_step = not (node.blocking or inspect.isgeneratorfunction(node.on_packet))
        self._zero: tuple[int, int] | None = None
        self._began_ns = 0

    def run(self) -> Steps:
        self._began_ns = self.clock()
        if self.inlets:
            cause = yield from self._consume()
        else:
            assert isinstance(self.node, Source)
            self.counters[board.BEGAN_NS] = self.counters[board.BEGAN_NS] or self._began_ns
            yield from self._work(_steps_of(self.node.generate), None)
            cause = Mark(END, self.clock(), self.index)
        self.counters[board.FINISHED] = 1
        self.outputs.end(cause)
        yield from self._take_feedback(END)
        while not self.outputs.finished():
            yield Pause.PARK

    def publish(self) -> None:
        """Write the times that are summed here for speed. Call it after every request."""
        self.counters[board.BUSY_NS] = self._busy_ns
        if self._ended_ns:
            self.counters[board.ENDED_NS] = self._ended_ns

    def _consume(self) -> Generator[Any, Any, Mark]:
        """Handle input until all of it has ended, and return the last mark."""
        node, live = self.node, list(self.inlets)
        while True:
            inlet = live[0] if len(live) == 1 else self._choose(live)
            if not inlet.queue:
                yield Pause.PARK
            elif isinstance(mark := inlet.queue[0], Mark):
                inlet.take()
                if mark.t_ns == END:
                    live.remove(inlet)
                yield from self._take_mark(mark, inlet, live)
                if not live:
                    cause = Mark(NO_TIME, mark.origin_ns, mark.source)
                    yield from self._work(_steps_of(node.on_end), cause)
                    return mark
            else:
                del mark  # An array in shared memory is given back only when nothing holds it.
                yield from self._take_packets(inlet, only_one=len(live) > 1)

    def _take_packets(self, inlet: Inlet, only_one: bool) -> Steps:
        """Handle the packets at the head of a queue. This is the runtime's innermost loop."""
        queue, clock, paths, hook = inlet.queue, self.clock, self.paths, self.node.on_packet
        while queue and type(packet := queue[0]) is Packet:
            if self.feedback:
                yield from self._take_feedback(packet.t_ns + 1)
            inlet.take()
            if self._in_one_step:
                if self._wary:
                    yield Pause.MAKE_WAY
                began = clock()
                result = hook(packet)
                ended = self._count_step(began)
                inlet.latency.record(began - packet.sent_ns)
                if result is not None:
                    yield from self._work(_steps_of(_as_items, result), packet)
                elif ended > self.flush_at_ns:
                    yield Pause.FLUSH
            else:
                yield from self._work(_steps_of(hook, packet), packet, inlet)
            if paths:
                paths[packet.source].record(self._ended_ns - packet.origin_ns)
            if only_one:
                return

    def _choose(self, live: list[Inlet]) -> Inlet:
        """Pick the input furthest behind and, among equals, the one with the oldest item."""
        if self.node.in_time_order:
            behind = min((inlet.progress_ns for inlet in live if not inlet.untimed), default=END)
            live = [inlet for inlet in live if inlet.untimed or inlet.progress_ns == behind]
        return min(live, key=lambda inlet: inlet.queue[0].origin_ns if inlet.queue else END)

    def _take_mark(self, mark: Mark, inlet: Inlet, live: list[Inlet]) -> Steps:
        node = self.node
        if mark.gap:
            yield from self._take_gap(mark, inlet)
        t_ns = min((other.progress_ns for other in live if not other.untimed), default=NO_TIME)
        if t_ns > self._input_ns:
            self._input_ns = t_ns
            if type(node).on_progress is not Node.on_progress:
                cause = Mark(t_ns, mark.origin_ns, mark.source)
                yield from self._work(_steps_of(node.on_progress, t_ns), cause)
            self.outputs.advance(t_ns, mark)
        if self.clock() > self.flush_at_ns:
            yield Pause.FLUSH

    def _take_gap(self, mark: Mark, inlet: Inlet) -> Steps:
        cause = Mark(NO_TIME, mark.origin_ns, mark.source)
        if type(self.node).on_gap is not Node.on_gap:
            yield from self._work(_steps_of(self.node.on_gap, inlet.edge.port), cause)
        if not inlet.edge.delay_ns:  # A gap that came round the loop has been passed on already.
            self.outputs.announce_gap(cause)

    def _take_feedback(self, until_ns: int) -> Steps:
        """Hand over all feedback due before `until_ns`, waiting for its sender to get that far.

        The sender can get no further than this node's own progress, which caps the wait.
        """
        for inlet in self.feedback:
            delay_ns, progress_ns = inlet.edge.delay_ns, self.outputs.progress_ns
            known_ns = min(until_ns - delay_ns, progress_ns) if until_ns != END else END
            while True:
                head = inlet.queue[0] if inlet.queue else None
                if isinstance(head, Mark):
                    inlet.take()
                    if head.gap:
                        yield from self._take_gap(head, inlet)
                elif head is not None and head.t_ns <= known_ns + delay_ns - (known_ns > NO_TIME):
                    inlet.take()
                    yield from self._work(_steps_of(self.node.on_packet, head), head, inlet)
                elif head is None and inlet.promised_ns < known_ns:
                    yield Pause.PARK
                else:
                    break

    def _count_step(self, began_ns: int) -> int:
        self._ended_ns = ended_ns = self.clock()
        self._busy_ns += ended_ns - began_ns
        if ended_ns - began_ns > SLOW_STEP_NS:
            self._wary = WARY_STEPS
        elif self._wary:
            self._wary -= 1
        return ended_ns

    def _timed_step(self, steps: Iterator[Any]) -> tuple[int, Any, int]:
        began_ns = self.clock()
        return began_ns, next(steps, _DONE), self._count_step(began_ns)

    def _work(
        self,
        steps: Generator[Any, None, None],
        cause: Packet[Any] | Mark | None,
        inlet: Inlet | None = None,
    ) -> Steps:
        """Run a hook to its end. `cause` is what triggered it, or None for a source's stream."""
        clock, outputs, blocking = self.clock, self.outputs, self.node.blocking
        self.unfinished.append(steps)
        item = None
        while item is not _DONE and (cause or not self.stopping):
            if blocking:
                began, item, ended = yield OffLoop(partial(self._timed_step, steps))
            else:
                if self._wary:
                    yield Pause.MAKE_WAY
                began = clock()
                item = next(steps, _DONE)
                ended = self._count_step(began)
            if inlet:
                assert isinstance(cause, Packet)
                inlet.latency.record(began - cause.sent_ns)
                inlet = None
            if item is _DONE:
                self.unfinished.pop()
            elif type(item) is Progress:
                yield from self._promise(item, cause, ended)
            elif type(item) is Gap:
                outputs.announce_gap(cause or Mark(NO_TIME, ended, self.index))
            elif item is not None:
                if cause:
                    outputs.send(item, cause.t_ns, cause.origin_ns, ended, cause.source)
                elif self._plain_source:
                    outputs.send(item, NO_TIME, ended, ended, self.index)
                else:
                    yield from self._originate(item, ended)
                if outputs.congested:
                    yield from self._wait_for_room()
            if ended > self.flush_at_ns:
                yield Pause.FLUSH

    def _originate(self, item: Any, now_ns: int) -> Steps:
        """Send a source's packet when it is due, and its progress after it."""
        outputs, origin_ns = self.outputs, now_ns
        if self._pace and (span := span_of(item)):
            origin_ns = yield from self._wait_until_due(*span)
            if self.stopping:
                return
            now_ns = self.clock()
        elif type(item) is Emit and item.origin_ns is not None:
            origin_ns = int(item.origin_ns)
        t_ns = outputs.send(item, NO_TIME, origin_ns, now_ns, self.index)
        if t_ns != NO_TIME:
            assert isinstance(self.node, Source)
            outputs.advance(t_ns - self.node.hold_ns, Mark(t_ns, origin_ns, self.index))
        if self.feedback:
            yield from self._take_feedback(outputs.progress_ns + 1)

    def _promise(self, progress: Progress, cause: Packet[Any] | Mark | None, now_ns: int) -> Steps:
        t_ns = int(progress.t_ns)
        if cause is None and self._pace:
            now_ns = yield from self._wait_until_due(t_ns, t_ns)
            if self.stopping:
                return
        self.outputs.advance(t_ns, cause or Mark(t_ns, now_ns, self.index))
        if self.feedback:
            until_ns = t_ns + 1 if progress.until_ns is None else int(progress.until_ns)
            yield from self._take_feedback(until_ns)

    def _wait_until_due(self, first_ns: int, t_ns: int) -> Generator[Any, Any, int]:
        """Return when stream time `t_ns` was due, which is in the past if the source is late."""
        assert self._pace
        self._zero = self._zero or (self._began_ns, first_ns)
        wall_ns, stream_ns = self._zero
        due_ns = wall_ns + round((t_ns - stream_ns) / self._pace)
        while self.clock() < due_ns and not self.stopping:
            yield Sleep(due_ns)
        return due_ns

    def _wait_for_room(self) -> Steps:
        self.outputs.congested = False
        if not self.outputs.blocked():
            # A lossy edge has begun to queue. Its receiver may only need a turn to keep up.
            yield Pause.GIVE_WAY
            return
        since_ns = self.clock()
        try:
            while self.outputs.blocked():
                yield Pause.PARK
        finally:
            self.counters[board.BLOCKED_NS] += self.clock() - since_ns
