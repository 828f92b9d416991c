"""Drives one node: picks its next input, runs its hooks, and stamps what they yield.

It does no I/O and is handed its clock. `Driver.run` is a generator of requests to a scheduler.
"""

import contextvars
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from irispipe.edges.flow import END, Inlet, Mark
from irispipe.measure import board
from irispipe.measure.paths import PathTimes
from irispipe.measure.trace import Tracer
from irispipe.node import Node, Source
from irispipe.packet import NO_TIME, NO_TIMING, SOURCE_HOP, Emit, Gap, Packet, Progress, Trail
from irispipe.planning.plan import EdgePlan
from irispipe.runtime.causes import Cause, DeferredMark, HeldPackets, OpenPaths
from irispipe.runtime.choice import choose, is_ahead, joint_progress
from irispipe.runtime.hooks import Hooks, HookSteps, items_of
from irispipe.runtime.outputs import Outputs, span_of
from irispipe.runtime.pacing import Pacer
from irispipe.runtime.requests import OffLoop, Pause, Sleep, Steps

SLOW_STEP_NS = 100_000
WARY_STEPS = 16
"""After one slow step, this many more are expected to be slow."""
LIVE_WARY_STEPS = 128
"""More for a live source, which will wait again after each burst, unless it has a backlog."""
NO_SOURCE = -1
LATE_FEEDBACK = (
    "Feedback came after a packet that it was due before. Make its delay longer than the time "
    "between packets or, in a source, yield Progress before each packet."
)
OVERTAKEN = (
    "A result left after progress had passed its cause, so nodes downstream may take it as late. "
    "Call packet.hold() on each packet whose result comes from a later hook."
)
_NOTHING_YET: Any = object()
_DONE: Any = object()


class Driver:
    def __init__(
        self,
        node: Node,
        index: int,
        inlets: Sequence[Inlet],
        outputs: Outputs,
        counters: memoryview,
        paths: Mapping[int, PathTimes],
        clock: Callable[[], int],
    ) -> None:
        self.node, self.index, self.outputs = node, index, outputs
        self.inlets = [inlet for inlet in inlets if not inlet.edge.delay_ns]
        self.feedback = [inlet for inlet in inlets if inlet.edge.delay_ns]
        self.counters, self.paths, self.clock = counters, paths, clock
        self.tracer: Tracer | None = None
        self.off_loop = node.blocking
        self.stopping = False
        self.flush_at_ns = 0
        """Set by the scheduler: when to ask for the next `FLUSH`."""
        self.unfinished: list[HookSteps] = []
        """Hooks that have begun and not ended. Close them before the node."""
        self.variables = contextvars.copy_context()
        """Where hooks keep such state as `np.errstate`, unless they have a thread of their own."""
        self.ended_ns = self._began_ns = 0
        self._busy_ns = counters[board.BUSY_NS]
        self._input_ns = NO_TIME
        self._last_cause: dict[Inlet, Cause] = {}
        self._open_paths = OpenPaths(paths)
        self._held = HeldPackets()
        self._awaited: Inlet | None = None
        self._hooks = Hooks(node)
        self._works_on_progress = bool(paths and self._hooks.on_progress)
        self._handled_ns = NO_TIME
        speed = node.pace() if isinstance(node, Source) and not self.inlets else None
        self._pacer = Pacer(speed, node.context.virtual) if speed else None
        live = isinstance(node, Source) and node.live
        self._follows_clock = bool(speed or live)
        counters[board.PACED] |= live
        self.wary = self._most_wary = LIVE_WARY_STEPS if live else WARY_STEPS
        self._plain_source = not (speed or live or self.feedback or outputs.carry_progress)

    def run(self) -> Steps:
        self._began_ns = self.clock()
        cause, pacer = None, self._pacer
        if pacer:
            pacer.began_ns = self._began_ns
        if self.inlets:
            cause = yield from self._consume()
        else:
            self.counters[board.BEGAN_NS] = self.counters[board.BEGAN_NS] or self._began_ns
            yield from self._work(self._hooks.generate(), None)
        if pacer and pacer.zero_ns is None and any(end.sent for end in self.outputs.outlets):
            self.node.warn("It ran unpaced, because its packets have no stream time to pace by.")
        self.counters[board.FINISHED] = 1
        self.send_mark(END, cause)
        yield from self._take_feedback(END)
        self._awaited = None
        while not self.outputs.finished():
            yield Pause.PARK

    def stop(self) -> None:
        """End a source's stream early, and tell any node that the run should end."""
        self.stopping = self.node.context.stopping = True

    def awaited_edge(self) -> EdgePlan | None:
        """Return the edge that a parked node waits on: for room, or else for input."""
        blocked = (outlet for outlet in self.outputs.outlets if outlet.blocked)
        end = next(blocked, self._awaited)
        return end.edge if end else None

    def publish(self) -> None:
        """Write the times that are summed here for speed. Call it after every request."""
        self.counters[board.BUSY_NS] = self._busy_ns
        if self.ended_ns:
            self.counters[board.ENDED_NS] = self.ended_ns

    def send_mark(self, t_ns: int, cause: Cause | None, gap: bool = False, life: int = 0) -> None:
        if not (gap or t_ns == END or self.outputs.carry_progress):
            self.outputs.progress_ns = max(self.outputs.progress_ns, t_ns)
            return
        self.outputs.mark(self._mark(t_ns, cause, gap, life))

    def _mark(self, t_ns: int, cause: Cause | None, gap: bool = False, life: int = 0) -> Mark:
        now_ns = self.clock()
        if not cause:
            return Mark(t_ns, now_ns, self.index, gap, now_ns, (), 0, life)
        trail = self._extend_trail(cause, now_ns)
        return Mark(t_ns, cause.origin_ns, cause.source, gap, now_ns, trail, 0, life, cause.timing)

    def _pass_on(self, t_ns: int, cause: Cause, gap: bool = False, life: int = 0) -> None:
        """Send the inputs' progress or gap on, behind any packet that the node still holds."""
        if self._held.queue:
            self._announce_shift(cause)
            self._held.defer(DeferredMark(t_ns, cause, gap, life))
        else:
            self.send_mark(t_ns, cause, gap, life)

    def _announce_shift(self, cause: Cause | None) -> None:
        if not self.outputs.shifted:
            mark = self._mark(NO_TIME, cause)
            self.outputs.shifted = mark.shifted = True
            self.outputs.mark(mark)

    def _free_marks(self, before: Packet[Any] | None = None) -> None:
        for mark in self._held.free_marks(before):
            self.send_mark(mark.t_ns, mark.cause, mark.gap, mark.life)

    def _after_hook(self) -> None:
        """See to the held packets that a hook has released."""
        self._open_paths.close_released(self.ended_ns)
        self._free_marks()

    def _cause(self, it: Packet[Any] | Mark | Cause, edge: int, busy_ns: int) -> Cause:
        return Cause(
            it.t_ns, it.origin_ns, it.source, it.trail, edge, it.sent_ns, it.transit_ns, it.timing,
            busy_ns,
        )  # fmt: skip

    def _cause_of(self, emit: Emit, trigger: Cause) -> Cause:
        """Return what an `Emit` descends from, and release that packet."""
        if emit.origin_ns is not None:
            raise TypeError(
                "only a source's generate() can set origin_ns. For the result of an earlier "
                "packet, yield Emit(payload, cause=packet)."
            )
        if (packet := emit.cause) is None:
            return trigger
        if not isinstance(packet, Packet):
            raise TypeError(f"cause must be the packet itself, not {type(packet).__name__}")
        self._free_marks(before=packet)
        passed_ns = min(self._input_ns, self.outputs.progress_ns)
        if self.outputs.carry_progress and not packet.held and NO_TIME < packet.t_ns < passed_ns:
            self.node.warn(OVERTAKEN)
        packet.release()
        # Only the running hook's time counts as compute. The rest was spent waiting in the node.
        busy_ns = max(trigger.busy_before_ns, self._busy_ns - (self.ended_ns - packet.sent_ns))
        return self._cause(packet, packet.edge, busy_ns)

    def _extend_trail(self, cause: Cause, now_ns: int) -> Trail:
        compute_ns = self._busy_ns - cause.busy_before_ns
        return (*cause.trail, (cause.edge, now_ns - cause.sent_ns, cause.transit_ns, compute_ns))

    def _consume(self) -> Generator[Any, Any, Cause]:
        """Handle input until all of it has ended, and return the cause of the end."""
        live = list(self.inlets)
        while True:
            inlet = live[0] if len(live) == 1 else choose(live, self.node.in_time_order)
            if not inlet.queue:
                self._awaited = inlet
                yield Pause.PARK
            elif isinstance(mark := inlet.queue[0], Mark):
                inlet.take()
                if mark.t_ns == END:
                    live.remove(inlet)
                    self._open_paths.close(inlet.edge.index)
                cause = yield from self._take_mark(mark, inlet, live)
                if not live:
                    yield from self._work(self._hooks.on_end(), cause)
                    if count := self._held.release_all():
                        self.node.warn(f"It ended with {count:,} held packets that had no result.")
                    self._after_hook()
                    return cause
            else:
                del mark  # An array in shared memory is given back only when nothing holds it.
                yield from self._take_packets(inlet, only_one=len(live) > 1)
                if len(live) > 1 and inlet.untimed:  # Joint progress now leaves this input out.
                    self._announce_shift(None)

    def _take_packets(self, inlet: Inlet, only_one: bool) -> Steps:
        """Handle the packets at the head of a queue. This is the runtime's innermost loop."""
        queue, clock, hook, edge = inlet.queue, self.clock, self.node.on_packet, inlet.edge
        held, delays = self._held.queue, self.outputs.input_delays
        # A plain call is much quicker than a generator, and is all that most sinks need.
        plain = not (self._hooks.yields or self.off_loop or self.tracer or edge.carries_progress)
        while queue and type(packet := queue[0]) is Packet:
            if self.feedback:
                yield from self._take_feedback(packet.t_ns + 1)
                self._handled_ns = packet.t_ns
            inlet.take()
            busy_ns = self._busy_ns
            timing = packet.timing
            if timing is not NO_TIMING and (timing[3] or timing[4] or delays.by_edge):
                delays.note(edge.index, timing, packet.t_ns)
            if plain:
                if self.wary:
                    yield Pause.MAKE_WAY
                began = clock()
                result = hook(packet)
                self.ended_ns = ended = clock()  # As in `_work`, inlined for speed.
                self._busy_ns = busy_ns + (spent_ns := ended - began)
                if spent_ns > SLOW_STEP_NS or self.wary:
                    self._reconsider(spent_ns)
                inlet.latency.record(began - packet.sent_ns)
                if result is not None:
                    cause = self._cause(packet, edge.index, busy_ns)
                    yield from self._work(items_of(result), cause)
                elif ended > self.flush_at_ns:
                    yield Pause.FLUSH
            else:
                cause = self._last_cause[inlet] = self._cause(packet, edge.index, busy_ns)
                yield from self._work(self._hooks.on_packet(packet), cause, packet, inlet)
            if held:
                self._after_hook()
            if packet.held:
                held.append(packet)
                self._open_paths.hold(packet, self._busy_ns - busy_ns)
            elif not plain and self._works_on_progress:
                self._open_paths.open(cause, self.ended_ns, self._busy_ns)
            elif path := self.paths.get(packet.source):
                path.record(packet, self.ended_ns, self._busy_ns - busy_ns)
            if only_one:
                return

    def _take_mark(self, mark: Mark, inlet: Inlet, live: list[Inlet]) -> Generator[Any, Any, Cause]:
        hooks, edge, packet = self._hooks, inlet.edge.index, self._last_cause.get(inlet)
        # Progress that follows its own packet waited for that packet's work, which is compute.
        if packet and (packet.origin_ns, packet.source) == (mark.origin_ns, mark.source):
            cause = self._cause(packet, edge, packet.busy_before_ns)
        else:
            packet, cause = None, self._cause(mark, edge, self._busy_ns)
        # A mark has no events of its own, so only the source's part of the timing holds.
        cause.t_ns, cause.timing = NO_TIME, (*cause.timing[:2], NO_TIME, 0, 0)
        if inlet.shifted:
            self._announce_shift(cause)
        if mark.gap:
            if hooks.on_gap:
                yield from self._work(hooks.on_gap(inlet.edge.port), cause)
            life = mark.life if not is_ahead(inlet, live) else 0
            self._pass_on(NO_TIME, cause, gap=True, life=life)
            self._input_ns = NO_TIME if life else self._input_ns
        t_ns = live[0].progress_ns if len(live) == 1 else joint_progress(live)
        if t_ns > self._input_ns:
            self._input_ns = cause.t_ns = t_ns
            if hooks.on_progress:
                self.outputs.in_progress_hook = True
                yield from self._work(hooks.on_progress(t_ns), cause)
                self.outputs.in_progress_hook = False
                self._open_paths.extend(edge, packet, self.ended_ns, self._busy_ns)
            self._pass_on(t_ns, cause)
        if self._held.queue:
            self._after_hook()
        if self.clock() > self.flush_at_ns:
            yield Pause.FLUSH
        return cause

    def _take_feedback(self, until_ns: int) -> Steps:
        """Hand over all feedback due before `until_ns`, waiting for its sender to get that far.

        The sender can get no further than this node's own progress, which caps the wait. What has
        come round the loop ends there: its gaps are not passed on, and it belongs to no path.
        """
        for inlet in self.feedback:
            delay_ns, progress_ns = inlet.edge.delay_ns, self.outputs.progress_ns
            known_ns = min(until_ns - delay_ns, progress_ns) if until_ns != END else END
            while inlet.queue or inlet.promised_ns < known_ns:
                if not inlet.queue:
                    self._awaited = inlet
                    yield Pause.PARK
                    continue
                head = inlet.queue[0]
                if isinstance(head, Packet) and head.t_ns - delay_ns >= known_ns:
                    break
                inlet.take()
                head = replace(head, source=NO_SOURCE, trail=(), timing=NO_TIMING)
                cause = self._cause(head, inlet.edge.index, self._busy_ns)
                if isinstance(head, Packet):
                    if head.t_ns <= self._handled_ns:
                        self.node.warn(LATE_FEEDBACK)
                    yield from self._work(self._hooks.on_packet(head), cause, head, inlet)
                elif head.gap and self._hooks.on_gap:
                    yield from self._work(self._hooks.on_gap(inlet.edge.port), cause)

    def _reconsider(self, spent_ns: int) -> None:
        self.wary = self._most_wary if spent_ns > SLOW_STEP_NS else self.wary - 1

    def _timed_step(self, steps: Iterator[Any]) -> tuple[int, Any, int]:
        return self.clock(), next(steps, _DONE), self.clock()

    def _work(
        self,
        steps: HookSteps,
        cause: Cause | None,
        packet: Packet[Any] | None = None,
        inlet: Inlet | None = None,
    ) -> Steps:
        """Run a hook to its end. `cause` is what triggered it, or None for a source's stream."""
        clock, outputs, tracer = self.clock, self.outputs, self.tracer
        self.unfinished.append(steps)
        item, waits = _NOTHING_YET, False
        while item is not _DONE and (cause or not self.stopping):
            if self.off_loop:
                payload = packet.payload if packet else None
                # A hook that yields None is about to wait, which says nothing of its other steps.
                step, waits = partial(self._timed_step, steps), item is None
                began, item, ended = yield OffLoop(step, payload, not (self.wary or waits))
            else:
                if self.wary:
                    yield Pause.MAKE_WAY
                began, item, ended = clock(), next(steps, _DONE), clock()
            self.ended_ns = ended
            self._busy_ns += (spent_ns := ended - began)
            if (spent_ns > SLOW_STEP_NS or self.wary) and not waits:
                self._reconsider(spent_ns)
            if tracer:
                tracer.step(began, ended)
            if packet and inlet:
                inlet.latency.record(began - packet.sent_ns)
                if tracer:
                    tracer.flight(inlet.edge.index, packet, began)
                packet = None
            if item is _DONE:
                self.unfinished.pop()
            elif type(item) is Progress:
                yield from self._promise(item, cause, began)
            elif type(item) is Gap:
                self.counters[board.GAPS] += bool(inlet or not cause)  # Not one that it passes on.
                self.send_mark(NO_TIME, cause, gap=True)
            elif item is not None:
                if cause:
                    it = self._cause_of(item, cause) if type(item) is Emit else cause
                    trail = self._extend_trail(it, ended)
                    outputs.send(item, it.t_ns, it.origin_ns, ended, it.source, trail, it.timing)
                elif self._plain_source and type(item) is not Emit:
                    outputs.send(item, NO_TIME, ended, ended, self.index, (), NO_TIMING)
                else:
                    yield from self._originate(item, began)
                if outputs.congested:
                    yield from self._wait_for_room()
            if ended > self.flush_at_ns:
                yield Pause.FLUSH

    def _originate(self, item: Any, began_ns: int) -> Steps:
        """Send a source's packet when it is due, and its progress after it."""
        assert isinstance(self.node, Source)
        outputs, origin_ns, timing = self.outputs, self.ended_ns, NO_TIMING
        if self._follows_clock and (span := span_of(item)):
            timing = span[1], 0, NO_TIME, 0, 0
            if self._pacer:
                origin_ns = yield from self._wait_until_due(*span, self.node.hold_ns)
                if self.stopping:
                    return
        if type(item) is Emit:
            if item.cause is not None:
                raise TypeError("what generate() yields has no cause. Leave that out.")
            origin_ns = origin_ns if item.origin_ns is None else int(item.origin_ns)
        now_ns, trail = self._leave_source(origin_ns, began_ns)
        t_ns = outputs.send(item, NO_TIME, origin_ns, now_ns, self.index, trail, timing)
        if t_ns != NO_TIME:
            progress_ns = t_ns - self.node.hold_ns
            outputs.mark(
                Mark(progress_ns, origin_ns, self.index, False, now_ns, trail, timing=timing)
            )
        if self.feedback:
            self._handled_ns = t_ns
            yield from self._take_feedback(outputs.progress_ns + 1)

    def _leave_source(self, origin_ns: int, began_ns: int) -> tuple[int, Trail]:
        """Return the time of sending, and the first hop: how late the source is, and why."""
        now_ns = self.clock() if self._pacer else self.ended_ns
        compute_ns = max(self.ended_ns - max(began_ns, origin_ns), 0)
        return now_ns, ((SOURCE_HOP, now_ns - origin_ns, 0, compute_ns),)

    def _promise(self, progress: Progress, cause: Cause | None, began_ns: int) -> Steps:
        t_ns = int(progress.t_ns)
        if cause is None and self._pacer:
            if progress.restart:
                self._pacer.restart()
            due_ns = yield from self._wait_until_due(t_ns, t_ns, 0)
            if self.stopping:
                return
            self._send_paced_progress(t_ns, t_ns, due_ns, began_ns)
        else:
            if self.inlets and t_ns > self._input_ns:
                self._announce_shift(cause)
            self.send_mark(t_ns, cause)
        if self.feedback:
            until_ns = t_ns + 1 if progress.until_ns is None else int(progress.until_ns)
            yield from self._take_feedback(until_ns)

    def _send_paced_progress(self, t_ns: int, sensor_ns: int, due_ns: int, began_ns: int) -> None:
        now_ns, trail = self._leave_source(due_ns, began_ns)
        timing = sensor_ns, 0, NO_TIME, 0, 0
        self.outputs.mark(Mark(t_ns, due_ns, self.index, False, now_ns, trail, timing=timing))

    def _wait_until_due(self, first_ns: int, t_ns: int, hold_ns: int) -> Generator[Any, Any, int]:
        """Return when stream time `t_ns` was due, which is in the past if the source is late.

        Nothing before `first_ns` is to come, so meanwhile progress follows the clock up to there.
        """
        assert self._pacer
        self.counters[board.PACED] = 1
        self._pacer.due_ns(first_ns)
        if self.outputs.carry_progress and first_ns - hold_ns > self.outputs.progress_ns:
            for tick_ns in self._pacer.ticks(self.clock(), first_ns):
                due_ns = yield from self._sleep_until(tick_ns)
                if self.stopping:
                    break
                self._send_paced_progress(tick_ns - hold_ns, tick_ns, due_ns, self.ended_ns)
        return (yield from self._sleep_until(t_ns))

    def _sleep_until(self, t_ns: int) -> Generator[Any, Any, int]:
        assert self._pacer
        due_ns = self._pacer.due_ns(t_ns)
        while self.clock() < due_ns and not self.stopping:
            yield Sleep(due_ns)
        return due_ns

    def _wait_for_room(self) -> Steps:
        self.outputs.congested = False
        if not self.outputs.blocked():
            # A lossy edge has begun to queue. Its receiver may only need a turn to keep up.
            yield Pause.GIVE_WAY
            return
        self.counters[board.BLOCKED_SINCE_NS] = since_ns = self.clock()
        try:
            while self.outputs.blocked():
                yield Pause.PARK
        finally:
            self.counters[board.BLOCKED_SINCE_NS] = 0
            self.counters[board.BLOCKED_NS] += self.clock() - since_ns
