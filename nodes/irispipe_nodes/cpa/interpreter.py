"""The reference for what a CPA program means: one instruction at a time, in numpy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irispipe_nodes.cpa import noise
from irispipe_nodes.cpa.instructions import ARITHMETIC, LANES, Instruction, Program


def _total(plane: NDArray[np.float32]) -> Any:
    padded = np.pad(plane, ((0, 0), (0, -plane.shape[1] % LANES)))
    parts = padded.reshape(len(plane), -1, LANES).cumsum(axis=1)[:, -1] + 0
    while half := parts.shape[1] // 2:
        parts = parts[:, :half] + parts[:, half:]
    return parts.cumsum(dtype=np.float64)[-1]


class Interpreter:
    """An array of `shape` (height, width) that runs one program. Registers start at zero."""

    def __init__(self, program: Program, shape: tuple[int, int]) -> None:
        if min(shape) < 1:
            raise ValueError(f"an array needs at least one cell, not the shape {shape}")
        self.program, self.shape = program, shape
        self._registers = self._allocate()

    def _allocate(self) -> dict[str, NDArray[Any]]:
        planes, scalars = self.program.planes.items(), self.program.scalars.items()
        return {name: np.zeros((count, *self.shape), np.float32) for name, count in planes} | {
            name: np.zeros(count) for name, count in scalars
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return a view of a register, valid until the next run. Components come first."""
        register = self._registers[name]
        return register[0, ...] if len(register) == 1 else register

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self._registers[name][...] = value

    def run(self) -> None:
        """Run the program once."""
        values: list[NDArray[Any]] = []
        with np.errstate(all="ignore"):
            for instruction in self.program.instructions:
                value = self._execute(instruction, [values[arg] for arg in instruction.args])
                values.append(np.array(value, np.float32 if instruction.is_plane else np.float64))
        for (name, component), place in self.program.writes.items():
            self._registers[name][component] = values[place]

    def _execute(self, instruction: Instruction, args: list[NDArray[Any]]) -> Any:
        match instruction.op, instruction.detail:
            case "load", (name, component):
                return self._registers[name][component]
            case "const", number:
                return number
            case "broadcast", _:
                return np.broadcast_to(args[0], self.shape)
            case "shift", (dx, dy, border):
                padded = np.pad(args[0], 1, "edge" if border == "edge" else "constant")
                return padded[1 + dy :, 1 + dx :][: self.shape[0], : self.shape[1]]
            case "noise", stream:
                cells = np.arange(args[0].size).reshape(self.shape)
                return noise.draw(args[0], args[1], stream, cells)
            case "sum", _:
                return _total(args[0])
        return ARITHMETIC[instruction.op](*args)
