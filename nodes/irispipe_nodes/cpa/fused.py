"""Runs a CPA program as compiled, vectorised loops."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.cpa.cache import compile_stages
from irispipe_nodes.cpa.codegen import Layout, Writer
from irispipe_nodes.cpa.instructions import LANES
from irispipe_nodes.cpa.interpreter import Interpreter

SIGNATURE = "void(f4[:,:,::1], f4[:,:,::1], f4[:,:,::1], f4[::1], f4[:,::1], f8[::1], i8, i8)"


def _aligned(*shape: int) -> NDArray[np.float32]:
    """Return zeros that start on a vector's boundary, so that no load straddles cache lines."""
    cells = np.zeros(prod(shape) + LANES, np.float32)
    start = -cells.ctypes.data // cells.itemsize % LANES
    return cells[start : start + prod(shape)].reshape(shape)


class Fused(Interpreter):
    """Gives the interpreter's results to the last bit. Each shape of array compiles once."""

    def _allocate(self) -> dict[str, NDArray[Any]]:
        layout = Layout(self.program, self.shape)
        self._stages = compile_stages(Writer(self.program, layout).source(), SIGNATURE)
        fixed = _aligned(len(layout.fixed), layout.height, layout.pitch)
        old, new = (_aligned(len(layout.written), layout.height, layout.pitch) for _ in range(2))
        scalars = np.zeros(len(layout.scalars))
        rest = _aligned(layout.line_cells), _aligned(layout.height, len(layout.sums)), scalars
        counts = {**self.program.planes, **self.program.scalars}

        def views(bank: NDArray[Any], slots: Mapping[tuple[str, int], int]) -> dict[str, Any]:
            return {name: bank[at : at + counts[name]] for (name, i), at in slots.items() if i == 0}

        shared = views(fixed[..., : layout.width], layout.fixed) | views(scalars, layout.scalars)
        self._arguments = fixed, old, new, *rest, 0, layout.height
        self._next_arguments = fixed, new, old, *rest, 0, layout.height
        self._next_registers = shared | views(new[..., : layout.width], layout.written)
        return shared | views(old[..., : layout.width], layout.written)

    def run(self) -> None:
        for stage in self._stages:
            stage(*self._arguments)
        self._arguments, self._next_arguments = self._next_arguments, self._arguments
        self._registers, self._next_registers = self._next_registers, self._registers
