"""Follows a camera's rotation through windows of events, with the metric model."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError, Payload
from irispipe_nodes.cpa.fused import Fused
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.dvs.accumulate import accumulate
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.ivm import metric
from irispipe_nodes.ivm.geometry import flow_basis

MARGIN = 8
"""Pixels at the border that stay out of the sums, because I knows little of them yet."""
SHORTEST_STEP_US = 10
FEWEST_EVENTS, EVENT_RANGE, GROWTH = 0.005, (0.01, 0.15), 1.2
"""Events per pixel in a step: the least, the limits of the aim, and its growth per step."""
PREDICTOR_RATE = 0.7
LEAST_EXPLAINED, LEAST_BALANCE = 0.4, 0.15
LOCK_PIXELS = 8.0
"""Motion that must pass the trust test after a start. Until then the speed reads low."""
HASTE, HASTE_PIXELS = 0.3, 15.0
"""The blending rate at a start, and the motion that halves it. It clears the first view's ghost."""


class Rotation(Payload):
    """A window's mean angular velocity in rad/s, as a gyro reads it: x right, y down, z forward."""

    t_start_us: int
    t_end_us: int
    wx: float
    wy: float
    wz: float
    trusted: bool

    def span_ns(self) -> tuple[int, int]:
        return self.t_start_us * 1000, self.t_end_us * 1000


class Tracker:
    """Cuts each window into steps of about a pixel of motion, and runs the model once on each."""

    def __init__(
        self,
        calibration: Calibration,
        width: int,
        height: int,
        *,
        longest_step_us: float = 25_000,
        machine: type[Interpreter] = Fused,
    ) -> None:
        self.basis = basis = flow_basis(calibration, width, height)
        self.longest_step_us = longest_step_us
        self._cells = width * height
        grid = np.ix_(range(2), range(3), [0, height // 2, -1], [0, width // 2, -1])
        self._probes = np.moveaxis(basis[grid], 1, -1).reshape(-1, 3)
        m0 = np.einsum("ijyx,ikyx->jk", basis, basis)
        self._whiten = np.linalg.inv(np.linalg.cholesky(m0))

        self.cpa = cpa = machine(metric.program(), (height, width))
        cpa["B"] = basis.reshape(6, height, width)
        cpa["M0"], cpa["cells"] = [m0[pair] for pair in metric.PAIRS], self._cells
        margin = min(MARGIN, width // 8, height // 8)
        cpa["region"][1:-1, 1:-1] = 1
        cpa["region"][margin:-margin, margin:-margin] = 2
        self._load(Events.none(width, height), 0, 0)
        self.explained = self.balance = 0.0
        """The last window's trust test: the share of its events that the motion explains, and
        how evenly its texture constrains the three axes."""
        self._end_us: int | None = None
        self.restart()

    def restart(self) -> None:
        """Forget the scene, as after lost events. Nothing is trusted until it locks again."""
        for name in ("P", "I", "polarity"):
            self.cpa[name] = 0
        self._velocity = np.zeros(3)  # Radians per µs.
        self._expected_events = self._travel = self._followed = self._last_step_us = 0.0

    @property
    def intensity(self) -> NDArray[np.float32]:
        """I: log intensity in contrast thresholds, less its local mean."""
        return self.cpa["I"].copy()

    def track(self, window: Bin) -> Rotation:
        """Take the next window, and return the rotation during it."""
        height, width = self.cpa.shape
        if (window.events.width, window.events.height) != (width, height):
            size = f"{window.events.width}×{window.events.height}"
            raise InputError(f"events of a {size} sensor came to a model of {width}×{height}")
        if window.t_start_us != self._end_us:
            self.restart()
        self._end_us = window.t_end_us if window.complete else None
        for name in ("texture", "energy", "unexplained"):
            self.cpa[name] = 0
        travel_before = self._travel
        wx, wy, wz = 1e6 * self._follow(window.events, window.t_start_us, window.t_end_us)
        trusted = self._judge(self._travel - travel_before) and window.complete
        return Rotation(window.t_start_us, window.t_end_us, wx, wy, wz, trusted)

    def _follow(self, events: Events, t_start_us: int, t_end_us: int) -> NDArray[np.float64]:
        """Step through a window, and return its mean angular velocity."""
        length_us = t_end_us - t_start_us
        if not len(events) or length_us <= 0:
            self._velocity, self._expected_events = np.zeros(3), 0.0
            return np.zeros(3)
        # An event that is out of order counts as being as new as the one before it.
        times = np.maximum.accumulate(events.t)
        times -= t_start_us
        turn, now, start = np.zeros(3), 0.0, 0
        while now < length_us:
            wanted_us = self._step_length(times, start, now)
            # Equal steps fill the window, so that its estimate needn't wait for the next.
            steps_left = ceil((length_us - now) / wanted_us)
            step_us = (length_us - now) / steps_left
            now = now + step_us if steps_left > 1 else length_us
            stop = int(times.searchsorted(ceil(now))) if steps_left > 1 else len(times)
            self._load(events, start, stop)
            turn += self._step(step_us, wanted_us) * step_us
            self._expected_events = GROWTH * (stop - start) * wanted_us / step_us
            start = stop
        return turn / length_us

    def _pixels(self, rotation: NDArray[np.float64]) -> float:
        """Return the largest flow that a rotation makes at the corners, edges and centre."""
        return float(max(map(abs, self._probes.dot(rotation).tolist())))

    def _step_length(self, times: NDArray[np.int64], start: int, now: float) -> float:
        def time_to_collect(count: float) -> float:
            last = start + int(count)
            return times.item(last) - now if last < len(times) else self.longest_step_us

        low, high = (share * self._cells for share in EVENT_RANGE)
        step_us = time_to_collect(min(max(self._expected_events, low), high))
        if speed := self._pixels(self._velocity):
            step_us = min(step_us, 1 / speed)
        step_us = max(step_us, time_to_collect(FEWEST_EVENTS * self._cells))
        return max(min(step_us, self.longest_step_us), SHORTEST_STEP_US)

    def _load(self, events: Events, start: int, stop: int) -> None:
        self.cpa["V"] = 0
        accumulate(self.cpa["V"], events.x, events.y, events.p, start, stop)

    def _step(self, step_us: float, wanted_us: float) -> NDArray[np.float64]:
        """Run the model once, and return the angular velocity during the step."""
        self.cpa["theta"] = self._velocity * step_us
        self.cpa["haste"] = HASTE / (1 + self._travel / HASTE_PIXELS)
        self.cpa.run()
        theta = self.cpa["theta"]
        # A sliver, such as a stream's last window, also corrects error left by the step before.
        # Dividing that by the sliver's own length would make a huge velocity of it.
        over_us = max(step_us, min(wanted_us, self._last_step_us) / 2)
        correction = (theta - self._velocity * step_us) / over_us
        velocity: NDArray[np.float64] = self._velocity + correction
        self._velocity += PREDICTOR_RATE * correction
        self._travel += min(self._pixels(theta), 1)
        self._last_step_us = step_us
        return velocity

    def _judge(self, pixels_moved: float) -> bool:
        """Apply the trust test to the window's sums."""
        energy = float(self.cpa["energy"])
        self.explained = 1 - float(self.cpa["unexplained"]) / energy if energy else 0.0
        texture = self.cpa["texture"][[[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
        least, _, most = np.linalg.eigvalsh(self._whiten @ texture @ self._whiten.T)
        self.balance = float(least / most) if most > 0 else 0.0
        passed = self.explained > LEAST_EXPLAINED and self.balance > LEAST_BALANCE
        locked = self._followed >= LOCK_PIXELS
        if passed:
            self._followed += pixels_moved
        return passed and locked
