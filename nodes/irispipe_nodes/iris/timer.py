"""`iris.timer`: the stream time from the start of each exposure to its verdict."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from irispipe import Node, Packet, Yields
from irispipe_nodes.iris.columns import Columns
from irispipe_nodes.iris.firings import Exposures
from irispipe_nodes.iris.occupancy import Occupancy
from irispipe_nodes.iris.verdicts import NO_LABEL, Verdicts


class Timings(Columns):
    """One row per verdict that names a class, made at `t_ns`."""

    frame: NDArray[np.uint32]
    to_verdict_ns: NDArray[np.int64]
    complete: NDArray[np.bool_]


class Timer(Node):
    """Joins verdicts with the emitter's exposures, and reports the time from one to the other.

    That is stream time: what the modelled hardware would take, not what this computer did. Its
    `frames_per_s` is the rate of verdicts that the hardware keeps up, with early reset or without.
    """

    inputs = {"verdicts": Verdicts, "exposures": Exposures}
    outputs = {"timings": Timings}
    in_time_order = False  # Rows are joined by frame number, so neither input need wait.

    def start(self) -> None:
        self._starts: dict[int, int] = {}
        self._waiting: deque[tuple[int, int, int, bool]] = deque()
        self._newest, self._total_ns = -1, 0
        self._occupancy, self._sensor_ns = Occupancy(), 0
        self.results.update(frames=0, incomplete=0, untimed=0)
        self.results.update(to_verdict_mean_ns=None, to_verdict_max_ns=None, frames_per_s=None)

    def on_packet(self, packet: Packet[Verdicts | Exposures]) -> Yields:
        rows, frames = packet.payload, packet.payload.frame.tolist()
        if isinstance(rows, Exposures):
            self._starts.update(zip(frames, rows.start_ns.tolist(), strict=True))
            self._newest = max([self._newest, *frames])
            self._sensor_ns += int((rows.t_ns - rows.start_ns).sum())
        else:
            columns = rows.t_ns.tolist(), frames, rows.label.tolist(), rows.complete.tolist()
            self._waiting.extend(zip(*columns, strict=True))
        return self._join(self._newest)

    def on_end(self) -> Yields:
        yield from self._join(2**32)
        if untimed := self.results["untimed"]:
            self.warn(f"{untimed:,} frames are undecided or have no exposure, and have no time")
        if incomplete := self.results["incomplete"]:
            self.warn(f"{incomplete:,} of the times are of frames that had lost addresses")

    def _join(self, last: int) -> Yields:
        """Time the waiting verdicts on frames up to number `last`."""
        rows, results = [], self.results
        while self._waiting and self._waiting[0][1] <= last:
            t_ns, frame, label, complete = self._waiting.popleft()
            start_ns = self._starts.pop(frame, None)
            if label != NO_LABEL and start_ns is not None:
                rows.append((t_ns, frame, t_ns - start_ns, complete))
                self._occupancy.add(start_ns, t_ns)
                results["incomplete"] += not complete
            else:
                results["untimed"] += 1
        if self._sensor_ns:
            timed = results["frames"] + len(rows)
            results["frames_per_s"] = self._occupancy.frames_per_s(timed, self._sensor_ns)
        if rows:
            times = [row[2] for row in rows]
            self._total_ns += sum(times)
            results["frames"] += len(rows)
            results["to_verdict_mean_ns"] = self._total_ns / results["frames"]
            results["to_verdict_max_ns"] = max(results["to_verdict_max_ns"] or 0, *times)
            yield Timings.from_rows(rows)
