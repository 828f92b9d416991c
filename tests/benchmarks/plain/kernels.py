"""Ordinary loops that `tricks.py` puts in place of the intrinsics with the same names."""

import numpy as np
from numba.extending import register_jitable

LANES = 16
inlined = register_jitable(_nrt=False, forceinline=True)


@inlined
def sum_rows(table, stride, rows, count, first, sums):
    for index in range(count):
        start = np.int64(rows[index]) * stride
        for lane in range(first, min(first + LANES, stride)):
            sums[np.uint64(lane)] += table.flat[np.uint64(start + lane)]


@inlined
def nudge_rows(table, stride, rows, count, first, steps, rates):
    for index in range(count):
        start, rate = np.int64(rows[index]) * stride, rates.flat[rows[index]]
        for lane in range(first, min(first + LANES, stride)):
            table.flat[np.uint64(start + lane)] += rate * steps[np.uint64(lane)]
