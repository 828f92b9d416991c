"""Stream time for a live sensor: restarts, the host's time base, and progress through silence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from irispipe import Gap, Histogram, freeze
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.restarts import NEVER, ClockWatch, HeldEvents, Kind, Piece
from irispipe_nodes.feeds.clocks import ClockMap, Slew


class StreamClock:
    """Gives each batch its stream time. It is told the host's time, in microseconds."""

    def __init__(self, on_host_clock: bool = False) -> None:
        self.to_host, self.delays = ClockMap(), Histogram()
        self.restarts = self.steps_back = self.strays = 0
        self.reached_us = NEVER
        """The stream time of the newest event so far, ignoring strays."""
        self._watch, self._held = ClockWatch(), HeldEvents()
        self._on_host_clock = on_host_clock
        self._slew: Slew | None = None
        self._shift_us = 0
        self._newest_us = self._previous_us = NEVER
        """The newest and the last event's time, on the sensor's clock."""
        self._arrived_us = 0
        """When the last batch came."""

    def stamp(self, events: Events, host_us: int) -> Iterator[Events | Gap]:
        """Take at least one event. Where the sensor's clock restarts, stream time goes on.

        Events that jump in time wait here until later ones show whether they are strays.
        """
        # A jump ahead is a silence if the host's clock moved as far. The first time is trusted.
        expected_us = self._newest_us + host_us - self._arrived_us
        reached_us = events.t.item(0) if self._newest_us == NEVER else expected_us
        runs = self._watch.read(events.t, reached_us)
        return self._stamp(self._held.release(runs, events), host_us)

    def pause(self, host_us: int) -> Iterator[Events | Gap]:
        """Release events that wait after a jump ahead, because nothing more is arriving."""
        return self._stamp(self._held.release(self._watch.settle(behind=False)), host_us)

    def flush(self, host_us: int) -> Iterator[Events | Gap]:
        """Release all waiting events, before a loss or the end."""
        return self._stamp(self._held.release(self._watch.settle()), host_us)

    def _stamp(self, pieces: list[Piece], host_us: int) -> Iterator[Events | Gap]:
        for number, (run, events) in enumerate(pieces):
            if run.kind is Kind.RESTART:
                yield Gap()
                self._restart(run.newest_us, pieces[number + 1][0].newest_us, host_us)
                continue
            t, steady = events.t, run.kind is Kind.STEADY
            if run.lag_us or not steady or t.item(0) < self._previous_us:
                self.steps_back += int(np.count_nonzero(np.diff(t, prepend=self._previous_us) < 0))
            self._previous_us = t.item(-1)
            if steady:
                self._note_arrival(run.newest_us, host_us)
            else:
                self.strays += len(t)
            yield events if (moved := self._stream_us(t)) is t else replace(events, t=moved)

    def _note_arrival(self, newest_us: int, host_us: int) -> None:
        self._newest_us, self._arrived_us = newest_us, host_us
        self.delays.add(np.array([1000 * self.to_host.observe(newest_us, host_us)]))
        if self._on_host_clock:
            aim = newest_us, self.to_host.host_us(newest_us)
            self._slew = self._slew or Slew(*aim)
            self._slew.aim(*aim)
        self.reached_us = self._stream_us(np.array([newest_us])).item()

    def stamp_imu(self, imu: Imu) -> Imu | None:
        """On the host's clock, samples before the first event have no time, and give None."""
        if self._on_host_clock and self._slew is None:
            return None
        return replace(imu, t_us=self._stream_us(imu.t_us))

    def delays_us(self) -> dict[str, int] | None:
        """Return percentiles of the batches' delays, or None if no batch came."""
        if not self.delays.count():
            return None
        percents = {"p50": 50, "p99": 99, "max": 100}
        return {name: round(self.delays.percentile_us(p)) for name, p in percents.items()}

    def _restart(self, first_us: int, newest_us: int, host_us: int) -> None:
        resumed_us = self.reached_us + max(host_us - self._arrived_us - (newest_us - first_us), 1)
        self.restarts += 1
        self.to_host, self._newest_us, self._previous_us = ClockMap(), NEVER, NEVER
        self._shift_us = resumed_us - first_us
        self._slew = self._slew and Slew(first_us, resumed_us)

    def _stream_us(self, t_us: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._slew:
            return freeze(self._slew(t_us))
        return freeze(t_us + self._shift_us) if self._shift_us else t_us


class FeedProgress:
    """Tracks the stream time up to which a feed is complete: that of its slowest output."""

    def __init__(self, disorder_us: int, silence_us: int) -> None:
        self._disorder_us, self._silence_us = disorder_us, silence_us
        self._last: dict[type, tuple[int, int]] = {}

    def note(self, kind: type, t_us: int, host_us: int) -> None:
        self._last[kind] = max(t_us, self._last.get(kind, (t_us,))[0]), host_us

    def at(self, host_us: int) -> int | None:
        """Return the progress. An output that is silent for long follows the host's clock."""
        reached = [
            t_us + max(host_us - since_us - self._silence_us, 0)
            for t_us, since_us in self._last.values()
        ]
        return min(reached) - self._disorder_us if reached else None
