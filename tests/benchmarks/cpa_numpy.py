"""The metric model's step as one would write it in float32 numpy: the compiler's baseline.

It shares subexpressions, shifts by slicing, works in place where that is natural, and leaves the
flow and the global sums to BLAS.
"""

import numpy as np

from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm import metric
from irispipe_nodes.ivm.tracker import Tracker


def neighbours(plane, axis, reach):
    """Return views of the plane at offsets from −reach to reach, with its border repeated."""
    size = plane.shape[axis]
    first, last = plane.take([0], axis), plane.take([-1], axis)
    padded = np.concatenate([first] * reach + [plane] + [last] * reach, axis)
    starts = range(2 * reach + 1)
    return [padded[:, k : k + size] if axis else padded[k : k + size] for k in starts]


def smooth(plane):
    for axis in (1, 0):
        before, _, after = neighbours(plane, axis, 1)
        plane = 2 * plane
        plane += before
        plane += after
    plane *= 1 / 16
    return plane


def differences(plane, axis):
    a, b, _, d, e = neighbours(plane, axis, 2)
    across, twice = d - b, 2 * plane
    d2 = b + d - twice
    return 0.5 * across, d2, 0.5 * (e - a) - across, a + e - twice - 4 * d2


def interpolate(plane, d1, d2, d3, d4, u):
    result = 0.25 * u * d4 - d3
    result *= (u * u - 1) * (1 / 6)
    result += 0.5 * u * d2 - d1
    result *= u
    result += plane
    return result


class NumpyStep:
    """Starts from a copy of a CPA's registers."""

    def __init__(self, cpa):
        self.r = {name: cpa[name].copy() for name in metric.PLANES | metric.SCALARS}
        self.basis = self.r["B"].reshape(2, 3, *cpa.shape)
        self.m0 = self.r["M0"][[[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
        self.inside = (self.r["region"] > 1).astype(np.float32)

    def advect(self, along_x, theta):
        image = self.r["I"]
        flow = theta.astype(np.float32) @ self.basis.reshape(2, 3, -1)
        u, v = flow.clip(-1, 1, out=flow).reshape(2, *image.shape)
        image = interpolate(image, *along_x, u)
        return interpolate(image, *differences(image, 0), v)

    def run(self):
        r = self.r
        polarity = np.where(r["V"] != 0, r["V"].clip(-1, 1), r["polarity"])
        change = r["V"] + metric.REVERSAL * (polarity - r["polarity"])
        pixels = r["P"] + change
        (west, _, east), (north, _, south) = neighbours(pixels, 1, 1), neighbours(pixels, 0, 1)
        a = np.maximum(np.minimum(west, east), np.minimum(north, south))
        b = np.minimum(np.maximum(west, east), np.maximum(north, south))
        np.maximum(pixels, np.minimum(a, b) - metric.HOT_PIXEL_LIMIT, out=pixels)
        np.minimum(pixels, np.maximum(a, b) + metric.HOT_PIXEL_LIMIT, out=pixels)

        along_x = differences(r["I"], 1)
        moved = self.advect(along_x, r["theta"])
        both = smooth(pixels + moved)
        (west, _, east), (north, _, south) = neighbours(both, 1, 1), neighbours(both, 0, 1)
        gx, gy = 0.25 * (east - west), 0.25 * (south - north)
        steepness = gx * gx + gy * gy
        weight = self.inside * steepness / (steepness + metric.GRADIENT_FLOOR)
        j = self.basis[0] * gx
        j += self.basis[1] * gy
        weighted, j = (j * weight).reshape(3, -1), j.reshape(3, -1)
        xx, xy, xz, yy, yz, zz = sums = [weighted[a] @ j[b] for a, b in metric.PAIRS]
        normal = [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]] + metric.DAMPING * self.m0
        theta = r["theta"] - np.linalg.solve(normal, weighted @ smooth(pixels - moved).ravel())
        theta /= max(np.sqrt(theta @ self.m0 @ theta / r["cells"]) / metric.FASTEST_FLOW, 1)
        r["texture"] += sums

        moved = self.advect(along_x, theta)
        for name, plane in (("energy", change), ("unexplained", change - (moved - r["I"]))):
            seen = smooth(plane)
            seen *= self.inside
            r[name] += np.vdot(seen, seen)

        mismatch, haste = pixels - moved, float(r["haste"])
        moved += max(haste, metric.RATE_I) * mismatch
        moved *= metric.LEAK
        pixels -= max(haste, metric.RATE_P) * mismatch
        pixels *= metric.LEAK
        pixels -= moved
        pixels.clip(-metric.LARGEST_MISMATCH, metric.LARGEST_MISMATCH, out=pixels)
        pixels += moved
        moved[[0, -1]], moved[:, [0, -1]] = pixels[[0, -1]], pixels[:, [0, -1]]
        r.update(P=pixels, I=moved, polarity=polarity, theta=theta)


def tracking(width, height, machine):
    """Return a CPA that is in the middle of following a turning camera."""
    camera = Simulator(width=width, height=height, duration="30ms", angular_velocity=[0.3, 0.5, 1])
    tracker = Tracker(camera.calibration(), width, height, machine=machine)
    for window in bin_events(camera.record()[0], 10_000):
        tracker.track(window)
    return tracker.cpa


def assert_same_step(cpa):
    """Run the CPA once, and check that the baseline leaves every register as it does."""
    plain = NumpyStep(cpa)
    cpa.run()
    plain.run()
    for name in {**cpa.program.planes, **cpa.program.scalars}:
        ours, theirs = cpa[name], plain.r[name]
        advice = f"{name} differs: bring tests/benchmarks/cpa_numpy.py into line with the model"
        assert theirs.dtype == ours.dtype, advice
        np.testing.assert_allclose(theirs, ours, atol=1e-4 * abs(ours).max(), err_msg=advice)
