"""Runs a CPA program as compiled, vectorised loops."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import usable_cores
from irispipe_nodes.cpa.codegen import SourceWriter
from irispipe_nodes.cpa.instructions import LANES, Program
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.cpa.layout import MemoryLayout, Register
from irispipe_nodes.cpa.stages import compile_stages

CELLS_PER_THREAD = 100_000
"""By default a thread gets at least this many, or waking it costs most of what it saves."""


def _aligned(*shape: int) -> NDArray[np.float32]:
    """Return zeros that start on a vector's boundary, so that no load straddles cache lines."""
    cells = np.zeros(prod(shape) + LANES, np.float32)
    start = -cells.ctypes.data // cells.itemsize % LANES
    return cells[start : start + prod(shape)].reshape(shape)


def _default_threads(cells: int) -> int:
    return max(1, min(usable_cores(), cells // CELLS_PER_THREAD))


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
        self._pool = ThreadPoolExecutor(max(self.threads - 1, 1), "cpa")
        super().__init__(program, shape)

    def _allocate(self) -> dict[str, NDArray[Any]]:
        layout = MemoryLayout(self.program, self.shape)
        source = SourceWriter(self.program, layout).source()
        *self._sweeps, self._finish = compile_stages(source)
        planes = _aligned(len(layout.planes) + layout.written, layout.height, layout.pitch)
        scalars, row_sums = np.zeros(len(layout.scalars)), _aligned(layout.height, len(layout.sums))
        count = min(self.threads, layout.height)
        self._arguments = [
            (planes, _aligned(layout.line_cells), row_sums, scalars) for _ in range(count)
        ]
        self.bands = list(pairwise(layout.height * i // count for i in range(count + 1)))
        """The rows that a thread takes at a time."""
        written, spare = planes[: layout.written], planes[len(layout.planes) :]
        parts: list[Any] = [layout.planes[register] for register in layout.read_late]
        parts += (np.s_[:, max(y - layout.halo, 0) : y + layout.halo] for y, _ in self.bands[1:])
        self._copies = [(written[part], spare[part]) for part in parts]
        counts = {**self.program.planes, **self.program.scalars}

        def views(bank: NDArray[Any], slots: Mapping[Register, int]) -> dict[str, Any]:
            return {name: bank[at : at + counts[name]] for (name, i), at in slots.items() if i == 0}

        return views(planes[..., : layout.width], layout.planes) | views(scalars, layout.scalars)

    def run(self) -> None:
        if self.counter:
            super().run()
            return
        for sweep in self._sweeps:
            if len(self.bands) == 1:
                sweep(*self._arguments[0], *self.bands[0])
            else:
                self._run_in_threads(sweep)
        self._finish(*self._arguments[0], 0, 0)
        for rows, spare in self._copies:
            rows[...] = spare

    def _run_in_threads(self, sweep: Callable[..., None]) -> None:
        """Let each thread take bands until none is left. Where two overlap, they write the same."""
        waiting = iter(self.bands)  # Taking a list's next item is atomic.

        def work(arguments: tuple[NDArray[Any], ...]) -> None:
            for band in waiting:
                sweep(*arguments, *band)

        jobs = [self._pool.submit(work, arguments) for arguments in self._arguments[1:]]
        try:
            work(self._arguments[0])
        finally:
            for job in jobs:
                if not job.cancel():  # A job that never started needn't be waited for.
                    job.result()
