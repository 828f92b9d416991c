"""Runs a CPA program as compiled, vectorised loops."""

import os
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.cpa.cache import compile_stages
from irispipe_nodes.cpa.codegen import Layout, Writer
from irispipe_nodes.cpa.instructions import LANES, Program
from irispipe_nodes.cpa.interpreter import Interpreter

SIGNATURE = "void(f4[:,:,::1], f4[:,:,::1], f4[:,:,::1], f4[::1], f4[:,::1], f8[::1], i8, i8)"
CELLS_PER_THREAD = 100_000
"""By default a thread gets at least this many, or waking it costs most of what it saves."""
BANDS_PER_THREAD = 2
"""More bands even out the threads' work, but each computes a few rows of its neighbours again."""


def _aligned(*shape: int) -> NDArray[np.float32]:
    """Return zeros that start on a vector's boundary, so that no load straddles cache lines."""
    cells = np.zeros(prod(shape) + LANES, np.float32)
    start = -cells.ctypes.data // cells.itemsize % LANES
    return cells[start : start + prod(shape)].reshape(shape)


def _default_threads(cells: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, cells // CELLS_PER_THREAD))


class Fused(Interpreter):
    """Gives the interpreter's results to the last bit, on any number of threads.

    Each shape of array compiles once. By default, only large arrays use several threads.
    """

    def __init__(
        self, program: Program, shape: tuple[int, int], threads: int | None = None
    ) -> None:
        if threads is not None and threads < 1:
            raise ValueError(f"an array needs at least one thread, not {threads}")
        self.threads = threads or _default_threads(prod(shape))
        self._helpers = ThreadPoolExecutor(max(self.threads - 1, 1), "cpa")
        super().__init__(program, shape)

    def _allocate(self) -> dict[str, NDArray[Any]]:
        layout = Layout(self.program, self.shape)
        source = Writer(self.program, layout).source()
        *self._sweeps, self._finish = compile_stages(source, SIGNATURE)
        fixed = _aligned(len(layout.fixed), layout.height, layout.pitch)
        old, new = (_aligned(len(layout.written), layout.height, layout.pitch) for _ in range(2))
        scalars, row_sums = np.zeros(len(layout.scalars)), _aligned(layout.height, len(layout.sums))
        counts = {**self.program.planes, **self.program.scalars}

        def views(bank: NDArray[Any], slots: Mapping[tuple[str, int], int]) -> dict[str, Any]:
            return {name: bank[at : at + counts[name]] for (name, i), at in slots.items() if i == 0}

        bands = min(BANDS_PER_THREAD * self.threads, layout.height) if self.threads > 1 else 1
        self._bands = list(pairwise(layout.height * i // bands for i in range(bands + 1)))
        rests = [(_aligned(layout.line_cells), row_sums, scalars) for _ in range(self.threads)]
        self._arguments = [(fixed, old, new, *rest) for rest in rests]
        self._next_arguments = [(fixed, new, old, *rest) for rest in rests]
        shared = views(fixed[..., : layout.width], layout.fixed) | views(scalars, layout.scalars)
        self._next_registers = shared | views(new[..., : layout.width], layout.written)
        return shared | views(old[..., : layout.width], layout.written)

    def run(self) -> None:
        if self.counter:
            super().run()
            return
        for sweep in self._sweeps:
            if len(self._bands) == 1:
                sweep(*self._arguments[0], *self._bands[0])
            else:
                self._share(sweep)
        self._finish(*self._arguments[0], 0, 0)
        self._arguments, self._next_arguments = self._next_arguments, self._arguments
        self._registers, self._next_registers = self._next_registers, self._registers

    def _share(self, sweep: Callable[..., None]) -> None:
        """Let each thread take bands until none is left. Where two overlap, they write the same."""
        waiting = deque(self._bands)

        def work(arguments: tuple[NDArray[Any], ...]) -> None:
            with suppress(IndexError):
                while True:
                    sweep(*arguments, *waiting.popleft())

        helpers = [self._helpers.submit(work, arguments) for arguments in self._arguments[1:]]
        try:
            work(self._arguments[0])
        finally:
            for helper in helpers:
                if not helper.cancel():  # One that found no free core needn't be waited for.
                    helper.result()
