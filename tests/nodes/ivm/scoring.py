"""What the IVM tests and benchmarks share: one simulated clip, and the rotation error."""

from functools import cache

import numpy as np

from irispipe_nodes.dvs.simulator import Simulator

SETTINGS = {"width": 100, "height": 72, "duration": "1s", "peak_deg_s": 250, "seed": 11}
CAMERA = Simulator(**SETTINGS)
REAL_TARGETS_DEG_S = {"disk": 1.3, "shapes": 4.6}


@cache
def clip():
    """Return the simulated events, and their truth as rows of seconds and rad/s."""
    events, truth = CAMERA.record()
    return events, truth[:, :4] / [1e6, 1, 1, 1]


def table(rotations):
    return np.array([(r.t_start_us, r.t_end_us, r.wx, r.wy, r.wz, r.trusted) for r in rotations])


def read_rotations(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


def error_deg_s(rows, truth, skip_s=0.7):
    """Return the RMS over windows and axes of the estimate less the truth's mean in the window."""
    rows = rows[rows[:, 0] >= rows[0, 0] + skip_s * 1e6]
    times = np.linspace(rows[:, 0], rows[:, 1], 101) / 1e6
    means = [np.interp(times, truth[:, 0], axis).mean(axis=0) for axis in truth[:, 1:].T]
    return np.degrees(np.sqrt(np.mean((rows[:, 2:5] - np.transpose(means)) ** 2)))
