"""One step of IVM, compiled, against numpy, as the best of nine alternating rounds.

Name sizes to run just those: python -m tests.benchmarks.cpa 640x480

The step is the whole metric model with its picture, unpooled. The baseline is the same step written
for speed in float32 numpy, with BLAS sums (`tests/benchmarks/cpa_numpy.py`); a test fails if the
two disagree. The target applies to the default number of threads. numpy has one thread for all but
its sums, so the rows with one thread are the like-for-like ones. At 1280×720 the registers outgrow
the cache, and one thread is limited by memory.
"""

import sys
import time

from irispipe_nodes.cpa.fused import Fused
from tests.benchmarks.cpa_numpy import NumpyStep, assert_same_step, tracking
from tests.benchmarks.harness import Scorecard, race

SIZES = "128x128", "240x180", "346x260", "640x480", "1280x720"


def copy(cpa, threads):
    twin = Fused(cpa.program, cpa.shape, threads)
    for name in {**cpa.program.planes, **cpa.program.scalars}:
        twin[name] = cpa[name]
    return twin


def time_step(card, width, height):
    cpa = tracking(width, height, Fused)
    assert_same_step(cpa)
    plain, machines = NumpyStep(cpa), [*([copy(cpa, 1)] if cpa.threads > 1 else []), cpa]
    few = max(2, 2 * 10**6 // (width * height))
    steps = dict.fromkeys(machines, 8 * few) | {plain: few}  # Turns are about equally long.
    turns = {m: lambda m=m: [m.run() for _ in range(steps[m])] for m in steps}
    if cpa.threads > 1:  # BLAS's threads spin after numpy's turn, and would take a core from ours.
        turns["pause"] = lambda: time.sleep(0.15)
    best = race(turns, rounds=9)
    us = {m: best[m] / steps[m] * 1e6 for m in steps}
    for machine in machines:
        card.row(
            f"Fused step against numpy, {width}×{height}, threads {machine.threads}",
            us[plain] / us[machine],
            "×",
            at_least=8 if machine is cpa else None,
            detail=f"{us[machine]:,.0f} µs against {us[plain]:,.0f} µs"
            + f"; {machine.threads} cores against numpy's one" * (machine.threads > 1),
        )


def main():
    card = Scorecard()
    for size in sys.argv[1:] or SIZES:
        time_step(card, *map(int, size.split("x")))
    card.finish()


if __name__ == "__main__":
    main()
