"""Contrast maximisation (Gallego and Scaramuzza, 2017): the baseline for IVM's rotation.

Events are turned back to one moment, added bilinearly into an image and blurred by a Gaussian of
one pixel. BFGS maximises the image's energy, with the analytic gradient, from the last estimate
and the last curvature.
"""

from math import ceil

import numpy as np

from irispipe_nodes.jit.kernels import kernel

LONGEST_STEP, TOLERANCE = 1.0, 0.003
"""In pixels of motion over half a window."""
PAD = 24
"""Pixels around the image, so that events turned beyond the border still count."""
_GAUSSIAN = np.exp(-0.5 * np.arange(-3, 4) ** 2)
TWICE_BLURRED = (np.convolve(_GAUSSIAN, _GAUSSIAN)[2:-2] / _GAUSSIAN.sum() ** 2).astype("f4")


@kernel
def _blur(image, weights):
    height, width = image.shape
    down, both = np.zeros_like(image), np.zeros_like(image)
    for y in range(4, height - 4):
        for k in range(9):
            source, target, weight = image[y + k - 4], down[y], weights[k]
            for x in range(width):
                target[x] += weight * source[x]
        for k in range(9):
            source, target, weight = down[y, k:], both[y, 4:], weights[k]
            for x in range(width - 8):
                target[x] += weight * source[x]
    return both


@kernel
def _contrast(omega, xs, ys, dts, signs, lens, shape, weights):
    """Return ‖blurred image‖² and its gradient. One double blur serves both, as its adjoint."""
    one, half = np.float32(1), np.float32(0.5)
    fx, fy, cx, cy = lens[0], lens[1], lens[2], lens[3]
    us, vs = np.empty_like(xs), np.empty_like(xs)
    for i in range(len(xs)):  # The rotation to second order.
        a, b, c, x, y = omega[0] * dts[i], omega[1] * dts[i], omega[2] * dts[i], xs[i], ys[i]
        dx, dy, dz = b - c * y, c * x - a, a * y - b * x
        scale = one / (one + dz + half * (a * dy - b * dx))
        us[i] = fx * (x + dx + half * (b * dz - c * dy)) * scale + cx
        vs[i] = fy * (y + dy + half * (c * dx - a * dz)) * scale + cy
    image = np.zeros(shape, np.float32)
    for i in range(len(xs)):
        if 0 <= us[i] < shape[1] - 1 and 0 <= vs[i] < shape[0] - 1:
            u, v = np.uint32(us[i]), np.uint32(vs[i])
            right, lower = us[i] - np.float32(u), signs[i] * (vs[i] - np.float32(v))
            image[v, u] += (signs[i] - lower) * (one - right)
            image[v, u + 1] += (signs[i] - lower) * right
            image[v + 1, u] += lower * (one - right)
            image[v + 1, u + 1] += lower * right
    blurred = _blur(image, weights)
    energy = gx = gy = gz = 0.0
    for i in range(len(xs)):
        if 0 <= us[i] < shape[1] - 1 and 0 <= vs[i] < shape[0] - 1:
            u, v = np.uint32(us[i]), np.uint32(vs[i])
            right, down = us[i] - np.float32(u), vs[i] - np.float32(v)
            top_slope = blurred[v, u + 1] - blurred[v, u]
            bottom_slope = blurred[v + 1, u + 1] - blurred[v + 1, u]
            top, bottom = (
                blurred[v, u] + right * top_slope,
                blurred[v + 1, u] + right * bottom_slope,
            )
            energy += signs[i] * (top + down * (bottom - top))
            du = signs[i] * dts[i] * fx * (top_slope + down * (bottom_slope - top_slope))
            dv = signs[i] * dts[i] * fy * (bottom - top)
            x, y = half * (xs[i] + (us[i] - cx) / fx), half * (ys[i] + (vs[i] - cy) / fy)
            gx += -du * x * y - dv * (one + y * y)
            gy += du * (one + x * x) + dv * x * y
            gz += dv * x - du * y
    return energy, 2 * np.array([gx, gy, gz])


class ContrastMaximiser:
    """Estimates ω from `count` events or `span_ms` around a moment, starting from `omega`."""

    def __init__(self, lens, events, omega, *, count=None, span_ms=None, polarity=True):
        self.events, self.omega, self.count, self.span_ms = events, omega, count, span_ms
        self.signs = np.array([-1 if polarity else 1, 1], np.float32)
        self.rays = [
            ray.astype("f4").ravel() for ray in lens.normalised(events.width, events.height)
        ]
        x, y = lens.fx * self.rays[0], lens.fy * self.rays[1]
        self.lens = np.array([lens.fx, lens.fy, PAD - x.min(), PAD - y.min()], np.float32)
        self.shape = int(np.ptp(y)) + 2 * PAD, int(np.ptp(x)) + 2 * PAD
        self.curvature = np.eye(3) * 10

    def track(self, t_start_us, t_end_us):
        """Return a window's mean ω, from enough estimates to use all of its events."""
        first, last = self.events.t.searchsorted([t_start_us, t_end_us])
        if self.count:
            parts = max(ceil((last - first) / self.count), 1)
        else:
            parts = ceil((t_end_us - t_start_us) / 1000 / self.span_ms)
        centres = t_start_us + (np.arange(parts) + 0.5) * (t_end_us - t_start_us) / parts
        return np.mean([self._estimate(int(centre)) for centre in centres], axis=0)

    def _estimate(self, centre_us):
        t = self.events.t
        if self.count:  # As long before the centre as after it.
            middle = t.searchsorted(centre_us)
            ends = t[[max(middle - self.count // 2, 0), min(middle + self.count // 2, len(t) - 1)]]
            reach_us = int(ends[1] - ends[0]) // 2
        else:
            reach_us = int(500 * self.span_ms)
        reach_us = max(min(reach_us, int(t[-1]) - centre_us), 1)
        events = self.events[slice(*t.searchsorted([centre_us - reach_us, centre_us + reach_us]))]
        pixel = events.y.astype(np.intp) * events.width + events.x
        dts = (events.t - centre_us).astype("f4") * np.float32(1e-6)
        data = *(ray.take(pixel) for ray in self.rays), dts, self.signs.take(events.p)
        unit = 1e6 / reach_us / self.lens[0]  # The search is in pixels of motion.

        def loss(pixels):
            omega = (pixels * unit).astype("f4")
            energy, slope = _contrast(omega, *data, self.lens, self.shape, TWICE_BLURRED)
            return -np.log(energy + 1e-9), -slope * unit / (energy + 1e-9)

        self.omega = self._minimise(loss, self.omega / unit) * unit
        return self.omega

    def _minimise(self, loss, point):
        """BFGS. Steps are capped, or one poor window could throw it off the peak for good."""
        value, slope = loss(point)
        for _ in range(20):
            step = -self.curvature @ slope
            step /= max(np.linalg.norm(step) / LONGEST_STEP, 1)
            while np.linalg.norm(step) > TOLERANCE and (trial := loss(point + step))[0] >= value:
                step /= 3
            if np.linalg.norm(step) <= TOLERANCE:
                break
            change = trial[1] - slope
            if (bend := step @ change) > 1e-3 * (step @ step):
                mix = np.eye(3) - np.outer(step, change) / bend
                self.curvature = mix @ self.curvature @ mix.T + np.outer(step, step) / bend
            point, (value, slope) = point + step, trial
        return point
