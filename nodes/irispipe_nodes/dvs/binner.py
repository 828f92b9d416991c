"""`dvs.binner`: events in, one `Bin` per window of stream time out."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from irispipe import Duration, Facts, InputError, Node, Packet, Yields, setting
from irispipe_nodes.dvs.events import EVENT_DTYPE, Bin, Events
from irispipe_nodes.dvs.windows import MAX_EMPTY, Windows, bin_events

_WARNINGS = {
    "late": "{:,} events came after their window had closed, and joined a later one.",
    "outside": "{:,} events lay outside the sensor and were left out. Check its size.",
    "incomplete_windows": "{:,} windows may lack events that were lost upstream.",
    "skipped_windows": "Time jumped ahead: {:,} empty windows were skipped. See `max_empty`.",
    "clock_restarts": "Time jumped back by over a second, and windows began anew (times: {:,}).",
}


class Binner(Node):
    """Counts ON less OFF events per pixel, in windows that start at the first event.

    Empty windows are sent too, and the last one ends 1 µs after the last event.
    """

    inputs = {"events": Events}
    outputs = {"bins": Bin}

    window: Duration = setting("25ms", "Length of a window, in whole microseconds.")
    max_empty: int = setting(
        MAX_EMPTY, "Most empty windows in a row; the rest of a silence is skipped.", ge=1
    )

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.window % 1000 or not self.window:
            raise InputError("must be a whole number of microseconds, at least 1", setting="window")
        return {**upstream.get("events", {}), "window_us": self.window // 1000}

    def start(self) -> None:
        self._windows = Windows(self.window // 1000, self.max_empty)
        list(bin_events(Events.from_structured(np.zeros(1, EVENT_DTYPE), 1, 1), 1))

    def on_packet(self, packet: Packet[Events]) -> Yields:
        return self._windows.push(packet.payload)

    def on_progress(self, t_ns: int) -> Yields:
        return self._windows.advance(t_ns // 1000)

    def on_gap(self, port: str) -> None:
        self._windows.gap()

    def on_end(self) -> Yields:
        return self._windows.finish()

    def close(self) -> None:
        self.results.update(asdict(self._windows.tally))
        for name, warning in _WARNINGS.items():
            if count := self.results[name]:
                self.warn(warning.format(count))
