"""Follows a camera through windows of events, with the metric model and the free flow."""

from collections import Counter
from collections.abc import Callable
from math import ceil, prod, radians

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
from irispipe_nodes.ivm.parallax.egomotion import EgoMotion
from irispipe_nodes.ivm.parallax.payloads import Heading
from irispipe_nodes.ivm.parallax.verdict import TURNING, UNKNOWN
from irispipe_nodes.ivm.rotation import Rotation
from irispipe_nodes.ivm.timing import TimingCheck

SHORTEST_STEP_US = 10
FEW_TICKS = 100
"""A step of fewer ticks of the sensor's clock is rounded to whole ticks, to even out its events."""
MIN_EVENTS, EVENT_RANGE, GROWTH = 0.005, (0.01, 0.2), 1.2
"""Events per pixel in a step: the minimum, the target's range, and the target's growth per step."""
LOCK_CELLS, LOCK_WINDOWS = (6.0, 14.0), 3
"""Alone, the metric model reads low until three windows' motion, within these limits."""
SHORTEST_FIT = 0.6
"""The fit for travel needs the flow of this share of the longest step."""
LARGEST_NOISE, USUAL_WINDOW_US = radians(1.6), 25_000
"""The most noise in a trusted ω, over a window of at least this length. Small sensors exceed it."""


class Tracker(Maps):
    """Cuts each window into steps of about a cell of motion, and runs the model once on each.

    To fuse other sensors, give `gyro.add` and `frames.add` their data before the window is tracked.
    With `alone`, only the metric model runs. It takes any travel for a rotation, and starts slowly.
    `bus_hz` is the rate of a bus that the events have crossed, which helps to see when it was full.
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
        alone: bool = False,
        bus_hz: float | None = None,
    ) -> None:
        super().__init__(calibration, width, height, pool, model, machine)
        self.longest_step_us, self._bus_hz = longest_step_us, bus_hz
        shortest_s = SHORTEST_FIT * longest_step_us / 1e6
        self.egomotion = None if alone else EgoMotion(calibration, self, machine, shortest_s)
        self.untrusted: Counter[str] = Counter()
        """How many windows were too "saturated", "brief", "low", "flat" or "noisy" for trust."""
        self.distorted = False
        """Set it if a filter has distorted the events' pattern. No window is then trusted."""
        self._pixels = width * height
        self._input = EventInput(width, height, self.pool)
        self._input.load(self.cpa["V"], Events.none(width, height), 0, 0)
        self.reset()

    def reset(self) -> None:
        """Forget the stream and the other sensors too, to begin another recording."""
        self.heading, self.parallax = Heading(0, 0, 0, 0, 1, False), False
        """Of the last window: the direction of travel, and whether the flow showed parallax."""
        self.gyro, self.frames = GyroFusion(), FrameFusion(self)
        self._trimmer = OverlapTrimmer()
        self._timing = TimingCheck(prod(self.cpa.shape), bool(self.egomotion), self._bus_hz)
        self._end_us: int | None = None
        self.restart()

    def restart(self) -> None:
        """Forget the scene, as after lost events. Nothing is trusted until it locks again."""
        self.clear_maps()
        if self.egomotion:
            self.egomotion.restart()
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
        travel, runs = float(cpa["travel"]), self.runs
        self.judge.clear()
        cpa["turn"] = 0
        gyro_at = self.gyro.begin_window(start_us, end_us)
        if gyro_at and not self.judge.turning:
            cpa["omega"] = gyro_at(0)
        if len(events) > 0 and end_us > start_us:
            self._run_steps(events, start_us, end_us - start_us, gyro_at)
        else:
            cpa["omega"] = cpa["owed"] = self._expected_events = 0
            if self.egomotion:
                self.egomotion.tracker.halt()
        self.frames.apply_due(end_us)
        moved = float(cpa["travel"]) - travel
        self.judge.update(end_us - start_us)
        self.age_travel(end_us - start_us)
        timing = self._timing
        timing.update(events, start_us, end_us, moved)
        locked = travel >= min(max(LOCK_WINDOWS * moved, LOCK_CELLS[0]), LOCK_CELLS[1])
        sound = window.complete and not (timing.late or timing.brief or self.distorted)
        rotation = self._choose(start_us, end_us, locked, sound, self.runs - runs)
        if not rotation.trusted:
            low = locked and self.judge.lacks_only_height()
            flat = self.egomotion is not None and self.egomotion.verdict.flat
            self.untrusted.update(
                saturated=timing.saturated, brief=timing.brief, low=low, flat=flat
            )
        return rotation

    def _choose(
        self, start_us: int, end_us: int, locked: bool, sound: bool, steps: int
    ) -> Rotation:
        """Combine the metric model, the fit for travel and the gyro, and set `heading`.

        `locked` says that the metric model is past its start, and `sound` that the events are good.
        """
        length_us = max(end_us - start_us, 1)
        omega = self.cpa["turn"] * (1e6 / length_us)
        verdict = TURNING if locked and self.judge.turning else UNKNOWN
        if ego := self.egomotion:
            ego.end_window(length_us / 1e6, omega, self.gyro.steadied())
            verdict = ego.verdict if steps else UNKNOWN  # A short window has an earlier fit's.
            if verdict.agrees and not verdict.sure:
                error = self.judge.expected_error(steps, float(self.cpa["travel"]))
                noise = max(error * 1e6 / max(length_us, USUAL_WINDOW_US), verdict.noise)
                verdict = verdict._replace(noise=noise)
        noisy = verdict.noise > LARGEST_NOISE
        trusted = sound and (verdict.sure or verdict.agrees) and not noisy
        self.parallax = verdict.parallax
        wx, wy, wz = (omega + verdict.correction).tolist()
        visual = Rotation(start_us, end_us, wx, wy, wz, trusted)
        rotation = self.gyro.fuse(visual, verdict if sound else UNKNOWN)
        self.untrusted["noisy"] += sound and noisy and not rotation.trusted
        hx, hy, hz = verdict.heading()
        heading_trusted = sound and rotation.trusted and verdict.heading_is_sure
        self.heading = Heading(start_us, end_us, hx, hy, hz, heading_trusted)
        return rotation

    def flow(self, rotation: Rotation) -> NDArray[np.float32]:
        return self.egomotion.flow(rotation.omega()) if self.egomotion else super().flow(rotation)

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
        ego, turn = self.egomotion, self.cpa["turn"]
        while now < length_us:
            speed = self._largest_flow(omega)
            if ego and ego.verdict.parallax:  # The free flow can't follow over a cell a step.
                speed = max(speed, ego.tracker.fastest())
            wanted_us = self._step_length(times, start, start_us, now, speed)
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
            before = turn.copy()
            self.cpa.run()
            if ego:
                ego.add_step(stop - start, step_us / 1e6, turn - before, speed)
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
