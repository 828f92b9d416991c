"""An address-event link in stream time: waiting pixels, an arbiter, a bus and a receiver."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError, freeze
from irispipe_nodes.aer.bus import service_time_ns
from irispipe_nodes.aer.flags import MOST_KEYS
from irispipe_nodes.aer.grants import DEPARTURE, RULES, STATE, UNLIMITED, account, arbitrate
from irispipe_nodes.aer.losses import Losses
from irispipe_nodes.aer.requests import Requests

Policy = Literal["fcfs", "priority", "round-robin", "rows", "scan", "collide"]
POLICIES: tuple[Policy, ...] = get_args(Policy)
LOSSES = ("queue_full", "collided", "fifo_full")
_LAST_TICK = 2**61
_FINEST_TICK = 2048
_PART = 2**16
_NOTHING = freeze(np.empty(0, np.uint32))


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
        self._reorders = design.policy not in ("fcfs", "collide")
        self._requests = Requests(self._pixels if self._reorders else 1)
        self._departures = np.empty(0, DEPARTURE)
        self._held = np.zeros(self._pixels, np.bool_)
        self._fifo = np.empty(0, np.int64)
        self._losses = Losses() if frames and design.can_lose else None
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
        if not t_ns.shape == address.shape == tag.shape or address.max(initial=0) >= self._pixels:
            raise ValueError("events must be columns of one length, with addresses on the sensor")
        if not len(t_ns):
            return self._run_until(0)
        if not self.events:
            self._zero_ns = int(t_ns[0])
        since_ns = t_ns - self._zero_ns
        self._check_time(max(int(since_ns.max()), -int(since_ns.min())) * self._ticks_per_ns)
        self.events += len(t_ns)
        since_ns *= self._ticks_per_ns
        return self._run(since_ns, address, tag, 0)

    def advance(self, t_ns: int) -> Delivered:
        """Learn that no event before `t_ns` will follow."""
        until = min((t_ns - self._zero_ns) * self._ticks_per_ns, _LAST_TICK) if self.events else 0
        return self._run_until(max(until, 0))

    def drain(self) -> list[Delivered]:
        """Serve every event that waits, as if no more would come, in parts that fit a cache."""
        known, before, parts = self._bus["known"], UNLIMITED, []
        while _PART < self.waiting < before:
            before = self.waiting
            until = int(self._bus["free"]) + _PART * self._service
            parts.append(self._run_until(min(until, _LAST_TICK)))
        parts.append(self._run_until(_LAST_TICK))
        self._bus["known"] = known
        self._check_time(_LAST_TICK * self.waiting)
        return parts

    def _run_until(self, tick: int) -> Delivered:
        return self._run(np.empty(0, np.int64), _NOTHING, _NOTHING, tick)

    def _check_time(self, ticks: int) -> None:
        if ticks >= _LAST_TICK:
            days = _LAST_TICK / self._ticks_per_ns / 86_400e9
            raise InputError(
                f"the bus's clock covers {days:.0f} days from the first event, and the stream or "
                "its backlog goes past that. Check the timestamps and the rates."
            )

    def _run(
        self, arrivals: NDArray[np.int64], address: NDArray[Any], tag: NDArray[Any], until: int
    ) -> Delivered:
        bus, requests = self._bus, self._requests
        bus["latched"] = requests.make_room(len(arrivals), self.waiting, int(bus["latched"]))
        if len(self._departures) != len(requests.slots):
            self._departures = np.empty(len(requests.slots), DEPARTURE)
        most = self.waiting + len(arrivals)
        if self.design.receiver and bus["fifo_end"] + most > len(self._fifo):
            inside = self._fifo[bus["fifo_first"] : bus["fifo_end"]]
            self._fifo = np.concatenate([inside, np.empty(len(inside) + 2 * most, np.int64)])
            bus["fifo_first"], bus["fifo_end"] = 0, len(inside)
        left = arbitrate(
            self._rules, self._state, arrivals, address, tag, until,
            requests.used, requests.slots, requests.links, requests.ends, requests.flags,
            self._held, self._fifo, self._departures,
        )  # fmt: skip
        requests.used += len(arrivals)
        out = np.empty(left, np.int64), np.empty(left, np.uint32), np.empty(left, np.uint32)
        sent = account(
            self._state, self._departures[:left], self._reorders,
            requests.slots, requests.gone, requests.gone_counts, *out,
        )  # fmt: skip
        self._check_time(bus["done"])
        t_ns = out[0][:sent]
        t_ns //= self._ticks_per_ns
        t_ns += self._zero_ns
        lost = None
        if self._losses:
            lost = self._losses.count(self._departures[:left], requests.slots[: requests.used])
        return Delivered(freeze(t_ns), freeze(out[1][:sent]), freeze(out[2][:sent]), lost)

    def report(self) -> dict[str, Any]:
        """Return the figures so far. Those that need more events than there were are None."""
        bus = dict(zip(STATE.names or (), self._state.item(), strict=True))
        granted, tick_ns = bus["granted"], 1 / self._ticks_per_ns
        dropped, open_ticks = (
            sum(bus[cause] for cause in LOSSES),
            max(bus["crossed"], bus["newest"]),
        )
        figures = {
            "events": self.events,
            "delivered": granted - bus["fifo_full"],
            "dropped": dropped,
            "loss": dropped / self.events if self.events else None,
            "load": (granted * self._service + bus["row_time"]) / open_ticks
            if open_ticks
            else None,
            "offered_load": self.events * self._service / bus["newest"] if bus["newest"] else None,
            "wait_mean_ns": bus["wait_sum"] * tick_ns / granted if granted else None,
            "wait_max_ns": bus["wait_max"] * tick_ns if granted else None,
        }
        counts = ("inversions", "unordered", "queue_peak", *LOSSES, "withdrawn", "waiting")
        figures |= {name: bus[name] for name in counts}
        if self.design.receiver:
            figures |= {"fifo_peak": bus["fifo_peak"], "stalled_ns": bus["stalled"] * tick_ns}
        return figures
