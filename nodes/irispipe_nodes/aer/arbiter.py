"""The `aer.arbiter` node."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from irispipe import Duration, Facts, InputError, Node, Packet, SameAs, Yields, freeze, setting
from irispipe_nodes.aer import packets
from irispipe_nodes.aer.addresses import to_addresses, to_events
from irispipe_nodes.aer.bus import Bus
from irispipe_nodes.aer.link import Delivered, Design, Link, Policy, Receiver
from irispipe_nodes.aer.packets import in_packets
from irispipe_nodes.aer.ties import Arrivals, TieSpreader
from irispipe_nodes.dvs.events import EVENT_DTYPE, Events
from irispipe_nodes.dvs.restarts import NEVER, STALE_US, ClockWatch, HeldEvents, Kind, Piece
from irispipe_nodes.iris.firings import Firings

_PART = 2**16
"""Events of a backlog that are served at a time at the end, so that they stay in the cache."""
_LONG_WAIT_NS = 1_000_000
_ONE_EVENT = np.zeros(1, EVENT_DTYPE)
_SECOND_BUS = (
    "its firings have crossed a bus that can lose them, and a second can't keep that count. "
    "Model the bus and its receiver in one arbiter."
)


def _read_queue(value: Any) -> Any:
    if value is None or value == "pixel" or (type(value) is int and value >= 0):
        return value
    raise ValueError(f'expected a number of events, or "pixel" for one each, not {value!r}')


class Arbiter(Node):
    """An address-event bus for IRIS firings or DVS events and, given a clock, its receiver.

    Each event leaves stamped with the time at which it has crossed the bus, or at which the
    receiver could give a verdict on it. What the modelled hardware loses is counted, and a verdict
    on a frame that has lost addresses is marked incomplete.
    """

    inputs = {"events": Firings | Events}
    outputs = {"events": SameAs("events")}

    rate_hz: float = setting(20e6, "Transfers on the bus per second.", ge=1, le=1e12)
    policy: Policy = setting("fcfs", "Which of the waiting events goes next.")
    queue: Annotated[int | Literal["pixel"] | None, PlainValidator(_read_queue)] = setting(
        None, 'The most events that may wait, or "pixel" for one per pixel. Default: no limit.'
    )
    row_words: int = setting(1, 'Transfers that a row\'s address takes, for "rows".', ge=0, le=1000)
    clock_hz: float | None = setting(None, "The receiver's clock. Default: no receiver.", ge=1)
    cycles_per_address: float = setting(2.0, "The receiver's mean cost of an address.", gt=0)
    cycles_per_verdict: float = setting(0.0, "Its further cost, once per frame.", ge=0)
    fifo: int | None = setting(None, "Addresses that its FIFO holds. Default: no limit.", ge=1)
    when_fifo_full: Literal["stall", "drop"] = setting("stall", "Hold the bus, or lose addresses.")
    ties: Literal["spread", "simultaneous"] = setting(
        "spread", "Whether DVS events with one timestamp come evenly over its tick, or all at once."
    )
    tick: Duration | None = setting(
        None, "The tick of the DVS timestamps. Default: found from the stream.", gt=0
    )

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.clock_hz is None:
            for field in fields(Receiver)[1:]:
                if getattr(self, field.name) != field.default:
                    raise InputError("it describes a receiver; add clock_hz", setting=field.name)
        elif max(self.cycles_per_address, self.cycles_per_verdict) > 60 * self.clock_hz:
            raise InputError("one step would take minutes; give it in Hz", setting="clock_hz")
        if self.cycles_per_verdict and self.context.types.get("events") is Events:
            raise InputError("DVS events have no frames; remove it", setting="cycles_per_verdict")
        if self.policy == "collide" and self.queue is not None:
            raise InputError("without an arbiter nothing waits; remove it", setting="queue")
        if self.policy == "collide" and self.fifo and self.when_fifo_full == "stall":
            raise InputError(
                'without an arbiter nothing can be held back; set when_fifo_full = "drop"',
                setting="fifo",
            )
        if self.tick and (self.ties != "spread" or self.context.types.get("events") is Firings):
            raise InputError("it serves only to spread DVS events; remove it", setting="tick")
        if self.tick and self.tick % 1000:
            raise InputError('give whole microseconds, such as "1ms"', setting="tick")
        facts = dict(upstream.get("events", {}))
        facts.pop("tick_us", None)  # Events leave with the bus's own times.
        if not self._is_simple():
            Link(self._design(), facts.get("width", 1), facts.get("height", 1))
        if facts.get("lossy_bus") and (facts.get("early_reset") or not self._is_simple()):
            raise InputError(_SECOND_BUS)
        if self.context.types.get("events") is Firings and self._design().can_lose:
            return {**facts, "lossy_bus": True}
        return facts

    def _is_simple(self) -> bool:
        return (self.policy, self.queue, self.clock_hz) == ("fcfs", None, None)

    def _design(self) -> Design:
        settings = (getattr(self, field.name) for field in fields(Receiver))
        receiver = Receiver(*settings) if self.clock_hz else None
        return Design(self.rate_hz, self.policy, self.queue, self.row_words, receiver)

    def start(self) -> None:
        self._bus = Bus(self.rate_hz)
        self._link: Link | None = None
        self._spreader: TieSpreader | None = None
        self._first: Firings | Events | None = None
        self._outside = self._restarts = 0
        self._newest_us = self._progress_ns = self._reached_ns = NEVER
        self._after_gap = False
        self._watch, self._held = ClockWatch(), HeldEvents()
        self._shift_us = 0
        """The bus's clock less the stream's. They differ once the stream's has restarted."""
        packets.compile_kernels()
        one = Events.from_structured(_ONE_EVENT, 1, 1)
        if self.context.types.get("events") is not Firings:
            ClockWatch().read(one.t)  # One event through each part compiles all of its kernels.
            spreader = TieSpreader()
            spreader.offer(one)
            spreader.drain()
        if self._is_simple() and not self.context.facts.get("early_reset"):
            self._bus.carry(freeze(np.empty(0, np.int64)))
        else:
            link = Link(self._design(), 1, 1)
            link.offer(*to_addresses(one, one.t))
            to_events(*link.drain()[:3], 1, 1)

    def on_packet(self, packet: Packet[Firings | Events]) -> Yields:
        events = packet.payload
        first = self._open(events) if self._first is None else self._first
        if (events.width, events.height) != (first.width, first.height):
            raise InputError(
                f"the sensor's size changed from {first.width}×{first.height} "
                f"to {events.width}×{events.height}"
            )
        if isinstance(events, Events):
            yield from self._admit(events)
        elif self._link is None:
            crossed_ns = self._bus.carry(events.t_ns)
            crossed = events.unchecked(vars(events) | {"t_ns": crossed_ns}, events.nbytes)
            yield from in_packets(crossed, crossed_ns, events.t_ns)
        elif events.lost is not None:
            raise InputError(_SECOND_BUS)
        else:
            yield from self._send(self._link.offer(events.t_ns, events.address, events.frame))

    def _open(self, events: Firings | Events) -> Firings | Events:
        self._first = events[np.empty(0, np.intp)]
        frames = isinstance(events, Firings)
        resets = isinstance(events, Firings) and events.resets
        if resets or not self._is_simple():
            self._link = Link(self._design(), events.width, events.height, resets, frames)
        if not frames and self.ties == "spread":
            stated_us = self.context.upstream.get("events", {}).get("tick_us")
            self._spreader = TieSpreader(self.tick // 1000 if self.tick else stated_us)
        return self._first

    def _admit(self, events: Events) -> Yields:
        """Take DVS events, and follow their clock if it restarts."""
        if self._after_gap and len(events):
            self._after_gap = False
            if 1000 * events.t.item(0) < self._progress_ns:
                self._watch = ClockWatch()
                yield from self._restart(events.t.item(0))
        yield from self._take(self._held.release(self._watch.read(events.t), events))

    def _take(self, pieces: list[Piece]) -> Yields:
        for run, events in pieces:
            if run.kind is Kind.RESTART:
                yield from self._restart(run.newest_us)
                continue
            if run.kind is not Kind.STEADY:  # A stray asks for the bus where the clock stands.
                now_us = freeze(np.full(len(events), run.newest_us))
                events = events.with_columns(now_us, events.x, events.y, events.p)
            self._newest_us = run.newest_us
            yield from self._carry(self._time(events))

    def _time(self, events: Events) -> Arrivals | None:
        if self._spreader:
            return self._spreader.offer(events)
        return Arrivals(events, freeze(1000 * events.t))

    def _restart(self, t_us: int) -> Yields:
        """Empty the bus, and go on from there with the stream's clock at `t_us`."""
        yield from self._drain()
        left_us = max(self._newest_us, self._progress_ns // 1000) + self._shift_us
        self._shift_us = max(left_us, self._reached_ns // 1000) + 1 - t_us
        self._newest_us = self._progress_ns = NEVER
        self._restarts += 1
        if self._spreader:
            self._spreader.restart()

    def _carry(self, arrivals: Arrivals | None) -> Yields:
        """Put DVS events on the bus."""
        if arrivals is None:
            return
        events, t_ns = arrivals
        if self._shift_us:
            t_ns = freeze(t_ns + 1000 * self._shift_us)
        if self._link is None:
            crossed_ns = self._bus.carry(t_ns)
            self._reached_ns = crossed_ns.item(-1)
            crossed = crossed_ns // 1000
            if self._shift_us:
                crossed -= self._shift_us
            events = events.with_columns(freeze(crossed), events.x, events.y, events.p)
            yield from in_packets(events, crossed_ns, t_ns, 1000 * self._shift_us)
        else:
            t_ns, address, polarity = to_addresses(events, t_ns)
            self._outside += len(events) - len(t_ns)
            yield from self._send(self._link.offer(t_ns, address, polarity))

    def _send(self, delivered: Delivered) -> Yields:
        (t_ns, address, tag, lost, arrived_ns), first = delivered, self._first
        if first is None or not len(t_ns):
            return
        size = first.width, first.height
        if isinstance(first, Firings):
            firings = Firings(t_ns, address, tag, *size, first.resets, lost)
            yield from in_packets(firings, t_ns, arrived_ns)
        else:
            self._reached_ns = max(self._reached_ns, t_ns.item(-1))
            shift_ns = 1000 * self._shift_us
            events = to_events(freeze(t_ns - shift_ns) if shift_ns else t_ns, address, tag, *size)
            yield from in_packets(events, t_ns, arrived_ns, shift_ns)

    def on_progress(self, t_ns: int) -> Yields:
        if self._restarts and t_ns > 1000 * (self._newest_us + STALE_US):
            # It may still be on the old clock, so it says only that nothing may be held.
            yield from self._drain()
            return
        if len(self._watch.undecided):
            yield from self._take(self._held.release(self._watch.read(reached_us=t_ns // 1000)))
            t_ns = min(t_ns, 1000 * self._watch.decided_until(t_ns // 1000))
        self._progress_ns = t_ns
        if self._spreader:
            yield from self._carry(self._spreader.advance(t_ns))
        if self._link:
            yield from self._send(self._link.advance(t_ns + 1000 * self._shift_us))

    def on_gap(self, port: str) -> Yields | None:
        self.warn("events were lost before the bus, so its load and waiting times read low")
        self._after_gap = True
        return self.on_end()  # What came before the gap must leave before it.

    def on_end(self) -> Yields:
        yield from self._take(self._held.release(self._watch.settle()))
        yield from self._drain()

    def _drain(self) -> Yields:
        if self._spreader:
            yield from self._carry(self._spreader.drain())
        while self._link and self._link.waiting:
            yield from self._send(self._link.drain(_PART))

    def _report_to_run(self, dropped: int, longest_ns: float) -> None:
        self.context.report_loss(dropped, self.results["events"])
        faults = [f"lost {100 * self.results['loss']:.3g}% of the events"] if dropped else []
        if longest_ns > _LONG_WAIT_NS:
            faults.append(f"held events for up to {longest_ns / 1e6:,.1f} ms")
        if faults:
            self.context.report_overload("bus", f"it {' and '.join(faults)}")

    def close(self) -> None:
        if not hasattr(self, "_outside"):
            return
        self.results.update((self._link or self._bus).report())
        if isinstance(self._first, Events):
            self.results.update(ties=self.ties, clock_restarts=self._restarts)
            self.results.update(self._spreader.report() if self._spreader else {})
        if dropped := self.results["dropped"]:
            self.warn(f"the modelled bus lost {dropped:,} of {self.results['events']:,} events")
        longest_ns = self.results["wait_max_ns"] or 0
        self._report_to_run(dropped, longest_ns)
        if isinstance(self._first, Events) and longest_ns > _LONG_WAIT_NS:
            self.warn(
                f"the modelled bus delayed events by up to {longest_ns / 1e6:,.1f} ms, which "
                "distorts any motion read from their times"
            )
        if self._outside:
            self.results["outside"] = self._outside
            self.warn(f"{self._outside:,} events lay outside the sensor and were left out")
        if late := self.results.get("late"):
            self.warn(
                f"{late:,} events came after the stream's progress had passed them. They joined "
                "the queue at once, which can make a false burst."
            )
        if not self._spreader and (unordered := self.results["unordered"]):
            self.warn(
                f"{unordered:,} events were older than one before them. They were served in "
                "their turn, and their waiting time counts from their own timestamps."
            )
