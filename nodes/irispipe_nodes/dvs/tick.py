"""Finds the tick of a recording's clock, which may be coarser than the microseconds it counts.

The tick is the smallest step between two timestamps. It is believed once that step has three times
followed a timestamp that several events share. Until then, the tick is one microsecond.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.jit.kernels import kernel, lean_kernel

_STEPS_NEEDED = 3
_EVIDENCE = np.dtype([(name, "i8") for name in ("t", "events", "smallest_step", "steps")])
"""The newest timestamp and its events, the smallest step, and how often it has followed a tie."""


def no_evidence() -> NDArray[Any]:
    return np.zeros(1, _EVIDENCE)


@lean_kernel
def learn_tick(evidence: NDArray[Any], t: int, events: int) -> int:
    """Note that `events` events have the timestamp `t`, and return the tick so far, in µs."""
    seen = evidence[0]
    step = t - seen["t"]
    if seen["events"] and step > 0:
        # Steps may differ by 1 µs, since a tick such as 1/3 ms is rounded.
        if not seen["smallest_step"] or step < seen["smallest_step"]:
            seen["steps"] *= step == seen["smallest_step"] - 1
            seen["smallest_step"] = step
        seen["steps"] += (seen["events"] > 1) & (step <= seen["smallest_step"] + 1)
    seen["t"], seen["events"] = t, events
    tick: int = seen["smallest_step"] if seen["steps"] >= _STEPS_NEEDED else 1
    return tick


def find_tick_us(t: NDArray[np.int64]) -> int:
    """Return the tick of these timestamps, which may be in any order."""
    return _learn_from_all(no_evidence(), *np.unique(t, return_counts=True))


@kernel
def _learn_from_all(evidence: NDArray[Any], t: NDArray[np.int64], events: NDArray[Any]) -> int:
    tick = 1
    for row in range(len(t)):
        tick = learn_tick(evidence, t[row], events[row])
    return tick
