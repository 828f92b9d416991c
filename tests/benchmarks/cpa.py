"""IVM's fused step against numpy."""

import numpy as np

from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm.tracker import Tracker
from tests.benchmarks.cpa_numpy import NumpyStep
from tests.benchmarks.harness import Scorecard, race


def time_step(card, width, height):
    camera = Simulator(width=width, height=height, duration="30ms", angular_velocity=[0.3, 0.5, 1])
    tracker = Tracker(camera.calibration(), width, height)
    for window in bin_events(camera.record()[0], 10_000):
        tracker.track(window)
    fused, plain = tracker.cpa, NumpyStep(tracker.cpa)
    fused.run()
    plain.run()
    for name, theirs in plain.r.items():
        assert theirs.dtype == fused[name].dtype
        np.testing.assert_allclose(theirs, fused[name], atol=1e-3 * abs(theirs).max(), err_msg=name)
    steps = max(10, 10**6 // (width * height))
    best = race({m: lambda m=m: [m.run() for _ in range(steps)] for m in (fused, plain)}, rounds=5)
    detail = f"{best[fused] / steps * 1e6:,.0f} µs against {best[plain] / steps * 1e6:,.0f} µs"
    ratio = best[plain] / best[fused]
    card.row(f"Fused step against numpy, {width}×{height}", ratio, "×", at_least=5, detail=detail)


def main():
    card = Scorecard()
    for size in ((128, 128), (240, 180), (640, 480), (1280, 720)):
        time_step(card, *size)
    card.finish()


if __name__ == "__main__":
    main()
