"""`dvs.binner`: events in, one `Bin` per window of stream time out."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np

from irispipe import Duration, Facts, InputError, Node, Packet, Yields, setting
from irispipe_nodes.dvs import selection
from irispipe_nodes.dvs.binning.cutter import WindowCutter
from irispipe_nodes.dvs.count_windows import CountWindows
from irispipe_nodes.dvs.events import Bin, Events, whole_us
from irispipe_nodes.dvs.windows import MAX_EMPTY, Windows, bin_events

WINDOW_NS = 25_000_000
MAX_EVENTS = 10_000_000
MAX_CELLS = 30_000_000
"""With `MAX_EVENTS`, this keeps a bin within the largest packet."""
_WARNINGS = {
    "late": "{:,} events came after their window had closed, and joined a later one.",
    "early": "{:,} events had a stray time over a second ahead, and joined the open window.",
    "outside": selection.OUTSIDE,
    "incomplete_windows": "{:,} windows may lack events that were lost upstream.",
    "skipped_windows": "Time jumped ahead: {:,} empty windows were skipped. See `max_empty`.",
    "clock_restarts": "Time jumped back by over a second, and windows began anew (times: {:,}).",
}


class Binner(Node):
    """Counts ON minus OFF events per pixel, in windows that start at the first event.

    Windows are of time, unless `count` is set. Empty ones are sent too, and the last one ends 1 µs
    after the last event.
    """

    inputs = {"events": Events}
    outputs = {"bins": Bin}

    window: Duration | None = setting(None, 'Length of a window. Default: "25ms".')
    step: Duration | None = setting(None, "Time from start to start. Default: the window's length.")
    count: int | None = setting(
        None, "Events in a window, in place of `window`.", ge=1, le=MAX_EVENTS
    )
    count_step: int | None = setting(None, "Events from start to start. Default: `count`.", ge=1)
    planes: bool = setting(False, "Add `planes`: OFF and ON counts apart.")
    voxels: int = setting(
        0, "Add `voxels`: a voxel grid of this many planes in time.", ge=0, le=256
    )
    max_empty: int = setting(
        MAX_EMPTY, "Most empty windows in a row; the rest of a silence is skipped.", ge=1
    )

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        self._make_windows()
        facts = upstream.get("events", {})
        pixels = facts.get("width", 0) * facts.get("height", 0)
        grids = 2 * self.planes + self.voxels
        if grids and (1 + grids) * pixels > MAX_CELLS:
            raise InputError(
                f"a bin would have over {MAX_CELLS:,} cells. Ask for fewer, or downsample.",
                setting="voxels" if self.voxels else "planes",
            )
        return facts

    def _make_windows(self) -> WindowCutter:
        if self.count is not None:
            if self.window is not None or self.step is not None:
                raise InputError(
                    "windows are of time (`window`, `step`) or of events (`count`, `count_step`). "
                    "Remove one kind.",
                    setting="count",
                )
            return CountWindows(self.count, self.count_step)
        if self.count_step is not None:
            raise InputError(
                "needs `count`. For windows of time, use `step`.", setting="count_step"
            )
        window_us = whole_us(WINDOW_NS if self.window is None else self.window, "window")
        step_us = None if self.step is None else whole_us(self.step, "step")
        return Windows(window_us, self.max_empty, step_us)

    def start(self) -> None:
        self._windows = self._make_windows()
        zeros = np.zeros(4, int)
        sample = Events(np.arange(4), zeros, zeros, zeros, 1, 1)
        list(self._add_grids(bin_events(sample, 1)))  # Compiles the kernels.
        if self.count:
            selection.compile_kernels()

    def on_packet(self, packet: Packet[Events]) -> Yields:
        return self._add_grids(self._windows.push(packet.payload))

    def on_progress(self, t_ns: int) -> Yields:
        return self._add_grids(self._windows.advance(t_ns // 1000))

    def on_gap(self, port: str) -> None:
        self._windows.gap()

    def on_end(self) -> Yields:
        return self._add_grids(self._windows.finish())

    def _add_grids(self, bins: Iterator[Bin]) -> Iterator[Bin]:
        if self.planes or self.voxels:
            return (window.with_grids(self.planes, self.voxels) for window in bins)
        return bins

    def close(self) -> None:
        self.results.update(asdict(self._windows.tally))
        for name, warning in _WARNINGS.items():
            if count := self.results[name]:
                self.warn(warning.format(count))
