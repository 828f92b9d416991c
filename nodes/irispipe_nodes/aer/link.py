"""An address-event link in stream time: waiting pixels, an arbiter, a bus and a receiver."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError, freeze
from irispipe_nodes.aer.bus import service_time_ns
from irispipe_nodes.aer.flags import MOST_KEYS, at
from irispipe_nodes.aer.grants import DEPARTURE, LOST, RULES, STATE, UNLIMITED, arbitrate
from irispipe_nodes.aer.losses import Losses
from irispipe_nodes.aer.requests import Indices, Requests
from irispipe_nodes.aer.tickets import Tickets, renumber
from irispipe_nodes.jit.kernels import kernel

Policy = Literal["fcfs", "priority", "round-robin", "rows", "scan", "collide"]
POLICIES: tuple[Policy, ...] = get_args(Policy)
LOSSES = ("queue_full", "collided", "fifo_full")
_LAST_TICK = 2**61
_FINEST_TICK = 2048
_NOTHING = freeze(np.empty(0, np.uint32))
_NO_EVENTS = freeze(np.empty(0, np.int64)), _NOTHING, _NOTHING


@dataclass(frozen=True)
class Receiver:
    """A processor behind a FIFO. `aer.arbiter` describes each field."""

    clock_hz: float
    cycles_per_address: float = 2
    cycles_per_verdict: float = 0
    fifo: int | None = None
    when_fifo_full: Literal["stall", "drop"] = "stall"


@dataclass(frozen=True)
class Design:
    """What a link is made of. `aer.arbiter` describes each field."""

    rate_hz: float = 20e6
    policy: Policy = "fcfs"
    queue: int | Literal["pixel"] | None = None
    row_words: int = 1
    receiver: Receiver | None = None

    @property
    def can_lose(self) -> bool:
        drops = self.receiver and self.receiver.fifo and self.receiver.when_fifo_full == "drop"
        return bool(drops) or self.queue is not None or self.policy == "collide"


class Delivered(NamedTuple):
    t_ns: NDArray[np.int64]
    address: NDArray[np.uint32]
    tag: NDArray[np.uint32]
    lost: NDArray[np.uint32] | None
    """As in `Firings`. None if the tags are not frames, or the link can't lose anything."""
    arrived_ns: NDArray[np.int64]
    """When each came to the bus."""


class Link:
    """Carries one stream. The output is the same however it is cut, and whenever time advances.

    An event is an address with a tag: its frame or, without `frames`, its polarity. With `resets`,
    a higher tag withdraws all that wait. The clock is whole ticks of about a picosecond, chosen so
    that the time of a transfer is exact at any round rate.
    """

    def __init__(
        self, design: Design, width: int, height: int, resets: bool = False, frames: bool = True
    ) -> None:
        if min(width, height) < 1 or width * height > MOST_KEYS:
            raise InputError(f"this bus takes 1 to {MOST_KEYS:,} pixels, not {width}×{height}")
        self.design, self.events = design, 0
        service_ns, self._pixels = service_time_ns(design.rate_hz), width * height
        parts = min(service_ns.denominator, _FINEST_TICK)
        self._ticks_per_ns = parts * (_FINEST_TICK // parts)
        service = self._service = max(round(service_ns * self._ticks_per_ns), 1)
        if design.policy == "scan" and service * self._pixels > _LAST_TICK:
            raise InputError("one scan would take weeks; raise it", setting="rate_hz")
        queue = design.queue if isinstance(design.queue, int) else UNLIMITED
        self._rules = np.zeros(1, RULES)
        self._set(policy=POLICIES.index(design.policy), width=width, pixels=self._pixels)
        self._set(service=service, row_service=service * design.row_words, resets=resets)
        self._set(queue=min(queue, UNLIMITED), per_pixel=design.queue == "pixel")
        reorders = design.policy not in ("fcfs", "collide")
        self._set(reorders=reorders, ticks_per_ns=self._ticks_per_ns)
        if receiver := design.receiver:
            cycle = service_time_ns(receiver.clock_hz) * self._ticks_per_ns
            self._set(
                work=max(round(cycle * Fraction(receiver.cycles_per_address)), 1),
                verdict=round(cycle * Fraction(receiver.cycles_per_verdict)),
                fifo=min(receiver.fifo or UNLIMITED, UNLIMITED),
                stall=receiver.when_fifo_full == "stall",
            )
        self._state = np.zeros(1, STATE)
        self._bus: Any = self._state[0]
        self._bus["done_frame"] = -1
        self._requests, self._tickets = Requests(self._pixels if reorders else 1), Tickets(64)
        self._departures, self._returned = np.empty(0, DEPARTURE), np.empty(0, np.int64)
        self._held = np.zeros(self._pixels // 64 + 1, np.int64)
        self._fifo = np.empty(0, np.int64)
        self._losses = Losses() if frames and design.can_lose else None
        self._nothing = Delivered(*_NO_EVENTS, _NOTHING if self._losses else None, _NO_EVENTS[0])
        self._zero_ns = 0

    def _set(self, **rules: int) -> None:
        for name, value in rules.items():
            self._rules[name] = value

    @property
    def waiting(self) -> int:
        return int(self._bus["waiting"])

    def offer(
        self, t_ns: NDArray[np.int64], address: NDArray[np.uint32], tag: NDArray[np.uint32]
    ) -> Delivered:
        """Take the next events, and return those whose fate is now certain."""
        if not t_ns.shape == address.shape == tag.shape:
            raise ValueError("events must be columns of one length")
        if not len(t_ns):
            return self._nothing
        oldest_ns, newest_ns, highest = _extremes(t_ns, address)
        if highest >= self._pixels:
            raise ValueError(f"address {highest} is not on the sensor")
        if not self.events:
            self._zero_ns = int(t_ns[0])
            self._set(zero_ns=self._zero_ns)
        reach_ns = max(newest_ns - self._zero_ns, self._zero_ns - oldest_ns)
        self._check_time(reach_ns * self._ticks_per_ns)
        self.events += len(t_ns)
        self._make_room(len(t_ns))
        return self._run((t_ns, address, tag), 0)

    def advance(self, t_ns: int) -> Delivered:
        """Learn that no event before `t_ns` will follow."""
        bus, until = self._bus, min((t_ns - self._zero_ns) * self._ticks_per_ns, _LAST_TICK)
        if not self.events or until <= int(bus["known"]):
            return self._nothing
        bus["known"] = until
        return self._run(_NO_EVENTS, until) if bus["waiting"] else self._nothing

    def drain(self, most: int = UNLIMITED) -> Delivered:
        """Serve the events that wait, or the next `most` of them, as if no more would come."""
        known, remaining = self._bus["known"], max(self.waiting - most, 0)
        delivered = self._run(_NO_EVENTS, _LAST_TICK, most)
        self._bus["known"] = known
        self._check_time(_LAST_TICK * (self.waiting - remaining))
        return delivered

    def _check_time(self, ticks: int) -> None:
        if ticks >= _LAST_TICK:
            days = _LAST_TICK / self._ticks_per_ns / 86_400e9
            raise InputError(
                f"the bus's clock covers {days:.0f} days from the first event, and the stream or "
                "its backlog goes past that. Check the timestamps and the rates."
            )

    def _make_room(self, more: int) -> None:
        """Make sure that no array is overrun if these events, and all that wait, are served."""
        bus, requests = self._bus, self._requests
        most = self.waiting + more
        if most > len(requests.slots):
            requests.grow(max(2 << most.bit_length(), 256), int(bus["slots_used"]))
            self._departures = np.empty(len(requests.slots), DEPARTURE)
            self._returned = np.empty(len(requests.slots), np.int64)
        if bus["ticket"] + more >= self._tickets.size:
            used = requests.slots[: bus["slots_used"]]
            bus["latched"] = renumber(used, self._tickets.gone, int(bus["latched"]))
            bus["ticket"] = min(bus["ticket"], self.waiting)
            self._tickets = Tickets(2 * len(requests.slots))
        if self.design.receiver and bus["fifo_end"] + most > len(self._fifo):
            inside = self._fifo[bus["fifo_first"] : bus["fifo_end"]]
            self._fifo = np.concatenate([inside, np.empty(len(inside) + 2 * most, np.int64)])
            bus["fifo_first"], bus["fifo_end"] = 0, len(inside)

    def _run(self, events: tuple[Any, Any, Any], until: int, most: int = UNLIMITED) -> Delivered:
        requests, tickets = self._requests, self._tickets
        left = arbitrate(
            self._rules, self._state, *events, until,
            requests.slots, requests.spare, requests.ends, requests.flags, requests.fronts,
            tickets.gone, tickets.counts, self._returned,
            self._held, self._fifo, self._departures[:most],
        )  # fmt: skip
        self._check_time(self._bus["done"])
        departures = self._departures[:left]
        t_ns, address, tag, arrived_ns = _delivered(departures, self._ticks_per_ns, self._zero_ns)
        lost = None
        if self._losses:
            lost = self._losses.count(departures)
            self._losses.forget(requests, self.waiting)
        return Delivered(freeze(t_ns), freeze(address), freeze(tag), lost, freeze(arrived_ns))

    def report(self) -> dict[str, Any]:
        """Return the figures so far. Those that need more events than there were are None."""
        bus = dict(zip(STATE.names or (), self._state.item(), strict=True))
        granted, tick_ns = bus["granted"], 1 / self._ticks_per_ns
        dropped = sum(bus[cause] for cause in LOSSES)
        busy_ticks = granted * self._service + bus["row_time"]
        open_ticks = max(bus["crossed"], bus["newest"])
        figures = {
            "events": self.events,
            "delivered": granted - bus["fifo_full"],
            "dropped": dropped,
            "loss": dropped / self.events if self.events else None,
            "load": busy_ticks / open_ticks if open_ticks else None,
            "offered_load": self.events * self._service / bus["newest"] if bus["newest"] else None,
            "wait_mean_ns": bus["wait_sum"] * tick_ns / granted if granted else None,
            "wait_max_ns": bus["wait_max"] * tick_ns if granted else None,
        }
        counts = ("inversions", "unordered", "queue_peak", *LOSSES, "withdrawn", "waiting")
        figures |= {name: bus[name] for name in counts}
        if self.design.receiver:
            figures |= {"fifo_peak": bus["fifo_peak"], "stalled_ns": bus["stalled"] * tick_ns}
        return figures


@kernel
def _extremes(t_ns: NDArray[np.int64], address: Indices) -> tuple[int, int, int]:
    """Return the oldest and newest time and the highest address, in one pass."""
    oldest_ns, newest_ns, highest = t_ns[0], t_ns[0], address[0]
    for event in range(len(t_ns)):
        oldest_ns, newest_ns = min(oldest_ns, t_ns[event]), max(newest_ns, t_ns[event])
        highest = max(highest, address[event])
    return oldest_ns, newest_ns, highest


@kernel
def _delivered(
    departures: NDArray[Any], ticks_per_ns: int, zero_ns: int
) -> tuple[NDArray[np.int64], Indices, Indices, NDArray[np.int64]]:
    t_ns, sent = np.empty(len(departures), np.int64), 0
    address, tag = np.empty(len(t_ns), np.uint32), np.empty(len(t_ns), np.uint32)
    arrived_ns = np.empty_like(t_ns)
    for row in departures:
        arrived_ns[at(sent)] = zero_ns + row["arrival"] // ticks_per_ns
        t_ns[at(sent)] = zero_ns + np.int64(at(row["stamp"]) // at(ticks_per_ns))
        address[at(sent)], tag[at(sent)] = row["address"], row["tag"]
        sent += row["stamp"] != LOST
    return t_ns[:sent], address[:sent], tag[:sent], arrived_ns[:sent]
