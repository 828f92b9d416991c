"""Follows a camera's rotation through windows of events, with the metric model."""

from collections import Counter
from collections.abc import Callable
from math import ceil, exp, prod

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.cpa.fused import Fused
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.ivm.event_input import EventInput
from irispipe_nodes.ivm.fusion import FrameFusion, GyroFusion
from irispipe_nodes.ivm.maps import Machine, Maps
from irispipe_nodes.ivm.metric import METRIC
from irispipe_nodes.ivm.model import Model
from irispipe_nodes.ivm.overlap import OverlapTrimmer
from irispipe_nodes.ivm.rotation import Rotation
from irispipe_nodes.ivm.timing import TimingCheck
from irispipe_nodes.ivm.trust import CONVINCING

SHORTEST_STEP_US = 10
FEW_TICKS = 100
"""A step of fewer ticks of the sensor's clock is rounded to whole ticks, to even out its events."""
MIN_EVENTS, EVENT_RANGE, GROWTH = 0.005, (0.01, 0.2), 1.2
"""Events per pixel in a step: the minimum, the target's range, and the target's growth per step."""
LOCK_CELLS, LOCK_WINDOWS = (6.0, 14.0), 3
"""The speed reads low after a start. Trust waits for three windows' motion, within these limits."""
SETTLED_CELLS = 120.0
FORGETTING_US = 200_000
"""While motion doesn't explain the events, `travel` decays with this time constant."""


class Tracker(Maps):
    """Cuts each window into steps of about a cell of motion, and runs the model once on each.

    To fuse other sensors, give `gyro.add` and `frames.add` their data before the window is tracked.
    """

    def __init__(
        self,
        calibration: Calibration,
        width: int,
        height: int,
        *,
        pool: int | None = None,
        model: Model = METRIC,
        longest_step_us: float = 25_000,
        machine: Machine = Fused,
    ) -> None:
        super().__init__(calibration, width, height, pool, model, machine)
        self.longest_step_us = longest_step_us
        self.gyro, self.frames = GyroFusion(), FrameFusion(self)
        self.untrusted: Counter[str] = Counter()
        """How many windows were too "saturated", "brief" or "low" in height to be trusted."""
        self._pixels = width * height
        self._input = EventInput(width, height, self.pool)
        self._input.load(self.cpa["V"], Events.none(width, height), 0, 0)
        self._trimmer, self._timing = OverlapTrimmer(), TimingCheck(prod(self.cpa.shape))
        self._end_us: int | None = None
        self.restart()

    def restart(self) -> None:
        """Forget the scene, as after lost events. Nothing is trusted until it locks again."""
        for name in {name for name, _ in self._program.writes}:
            self.cpa[name] = 0
        self._input.restart()
        self.frames.restart()
        self.judge.restart()
        self._expected_events = self._last_step_us = 0.0
        self._timing.restart()

    def track(self, window: Bin) -> Rotation:
        """Take the next window, and return the rotation over the part not seen before."""
        (events, start_us, end_us), cpa = self._trimmer.trim(window), self.cpa
        self._input.check(events)
        if start_us != self._end_us:
            self.restart()
        self._end_us = end_us if window.complete else None
        travel = float(cpa["travel"])
        self.judge.clear()
        cpa["turn"] = 0
        gyro_at = self.gyro.begin_window(start_us, end_us)
        if gyro_at and not self.judge.turning:
            cpa["omega"] = gyro_at(0)
        if len(events) and end_us > start_us:
            self._run_steps(events, start_us, end_us - start_us, gyro_at)
        else:
            cpa["omega"] = cpa["owed"] = self._expected_events = 0
        self.frames.apply_due(end_us)
        wx, wy, wz = (cpa["turn"] * (1e6 / max(end_us - start_us, 1))).tolist()
        self.judge.update(end_us - start_us)
        moved = float(cpa["travel"]) - travel
        locked = travel >= min(max(LOCK_WINDOWS * moved, LOCK_CELLS[0]), LOCK_CELLS[1])
        moving = self.judge.turning or self.judge.evidence.explained > CONVINCING.explained / 2
        kept = 1 if moving else exp((start_us - end_us) / FORGETTING_US)
        cpa["travel"] = kept * min(float(cpa["travel"]), SETTLED_CELLS)
        timing = self._timing
        timing.update(events.t, start_us, end_us, moved)
        timed = not (timing.late or timing.brief)
        trusted = locked and timed and self.judge.turning and window.complete
        rotation = self.gyro.fuse(Rotation(start_us, end_us, wx, wy, wz, trusted))
        if not rotation.trusted:
            low = locked and self.judge.lacks_only_height()
            self.untrusted.update(saturated=timing.saturated, brief=timing.brief, low=low)
        return rotation

    def _run_steps(
        self,
        events: Events,
        start_us: int,
        length_us: int,
        gyro_at: Callable[[float], NDArray[np.float64]] | None,
    ) -> None:
        """Step through a window. `gyro_at` gives the gyro's ω at a time within it."""
        times, plane, omega, step = events.t, self.cpa["V"], self.cpa["omega"], self.cpa["step"]
        now = gyro_us = 0.0
        start, tick_us = 0, self._timing.tick_us(times)
        while now < length_us:
            wanted_us = self._step_length(times, start, start_us, now, self._largest_flow(omega))
            # Equal steps fill the window, so that its estimate needn't wait for the next.
            steps_left = ceil((length_us - now) / wanted_us)
            step_us = (length_us - now) / steps_left
            if tick_us > max(step_us / FEW_TICKS, 1):
                step_us = min(max(round(step_us / tick_us), 1) * tick_us, length_us - now)
                steps_left, wanted_us = ceil((length_us - now) / step_us), max(wanted_us, tick_us)
            now = now + step_us if steps_left > 1 else length_us
            stop = len(times)
            if steps_left > 1:
                stop = max(int(times.searchsorted(start_us + ceil(now))), start)
            self._input.load(plane, events, start, stop)
            if gyro_at:
                omega += gyro_at(now - step_us / 2) - gyro_at(gyro_us)
                gyro_us = now - step_us / 2
            # A very short step, as in a stream's last window, also corrects the error left by the
            # step before. Dividing that by its own length would give a huge velocity.
            step[0] = step_us / 1e6
            step[1] = max(step_us, min(wanted_us, self._last_step_us) / 2) / 1e6
            self.cpa.run()
            self.runs += 1
            self.frames.count_step()
            self.frames.apply_due(start_us + ceil(min(now + step_us / 2, length_us)))
            self._expected_events = GROWTH * (stop - start) * wanted_us / step_us
            start, self._last_step_us = stop, step_us
        if gyro_at:
            omega += gyro_at(length_us) - gyro_at(gyro_us)

    def _step_length(
        self, times: NDArray[np.int64], start: int, start_us: int, now: float, speed: float
    ) -> float:
        """Return the µs for a step of at most a cell of motion, with a useful number of events."""

        def time_to_collect(count: float) -> float:
            last = start + int(count)
            return times.item(last) - start_us - now if last < len(times) else self.longest_step_us

        low, high = EVENT_RANGE[0] * self._pixels, EVENT_RANGE[1] * self._pixels * self.pool
        step_us = time_to_collect(min(max(self._expected_events, low), high))
        if speed:
            step_us = min(step_us, 1e6 / speed)
        step_us = max(step_us, time_to_collect(MIN_EVENTS * self._pixels))
        return max(min(step_us, self.longest_step_us), SHORTEST_STEP_US)
