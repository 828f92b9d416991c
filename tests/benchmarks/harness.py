"""Times contenders side by side, and prints figures beside their targets."""

import os
import sys
import time
from pathlib import Path


def data_folder():
    if "IRISPIPE_DATA" not in os.environ:
        sys.exit("This benchmark needs the public test data: set IRISPIPE_DATA to its folder.")
    return Path(os.environ["IRISPIPE_DATA"]).absolute()


def race(contenders, rounds=7):
    """Return each callable's best time in seconds. Turns alternate, so noise hits all alike."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def cores_used(run):
    """Return how many cores a callable keeps busy: this process's CPU time over the wall time."""
    began, began_cpu = time.perf_counter(), time.process_time()
    run()
    return (time.process_time() - began_cpu) / (time.perf_counter() - began)


class Scorecard:
    """Prints Markdown rows as they are measured. `finish` exits with 1 if any missed its target."""

    def __init__(self):
        self.missed = 0
        print("| Measure | Result | Target | | Detail |\n|---|---|---|---|---|", flush=True)

    def row(self, measure, value, unit="", *, at_least=None, at_most=None, detail=""):
        limits = [(sign, n) for sign, n in (("≥", at_least), ("≤", at_most)) if n is not None]
        met = all(value >= n if sign == "≥" else value <= n for sign, n in limits)
        self.missed += not met
        target = ", ".join(f"{sign} {n:g}{unit}" for sign, n in limits)
        verdict = "" if not limits else "met" if met else "MISSED"
        shown = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        print(f"| {measure} | {shown}{unit} | {target} | {verdict} | {detail} |", flush=True)

    def finish(self):
        sys.exit(1 if self.missed else 0)
