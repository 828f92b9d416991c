"""The reference for what a CPA program means: one instruction at a time, in numpy."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irispipe_nodes.cpa import noise
from irispipe_nodes.cpa.assembly import ChipStep, assemble
from irispipe_nodes.cpa.instructions import ARITHMETIC, LANES, Program
from irispipe_nodes.cpa.verifier import verify


def _total(plane: NDArray[np.float32]) -> Any:
    padded = np.pad(plane, ((0, 0), (0, -plane.shape[1] % LANES)))
    parts = padded.reshape(len(plane), -1, LANES).cumsum(axis=1)[:, -1] + 0
    while half := parts.shape[1] // 2:
        parts = parts[:, :half] + parts[:, half:]
    return parts.cumsum(dtype=np.float64)[-1]


class Interpreter:
    """An array of `shape` (height, width) that runs one program. Registers start at zero."""

    def __init__(self, program: Program, shape: tuple[int, int]) -> None:
        if len(shape) != 2 or min(shape) < 1:
            raise ValueError(f"an array's shape is (height, width), each from 1, not {shape}")
        verify(program)
        self.program, self.shape = program, (int(shape[0]), int(shape[1]))
        self.counter = 0
        """The number of the next step, as in the listing. It is 0 between runs."""
        self._registers = self._allocate()

    def _allocate(self) -> dict[str, NDArray[Any]]:
        planes, scalars = self.program.planes.items(), self.program.scalars.items()
        return {name: np.zeros((count, *self.shape), np.float32) for name, count in planes} | {
            name: np.zeros(count) for name, count in scalars
        }

    @cached_property
    def steps(self) -> list[ChipStep]:
        return assemble(self.program)

    @cached_property
    def _temporaries(self) -> dict[str, NDArray[Any]]:
        kinds = {step.target: step.is_plane for step in self.steps if step.target[0] == "%"}
        return {
            name: np.zeros(self.shape, np.float32) if is_plane else np.zeros(())
            for name, is_plane in kinds.items()
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return a view of a register, which changes as the program runs. Components come first.

        Any name in the listing will do, such as "B[2]" or "%t0".
        """
        if (register := self._registers.get(name)) is not None:
            return register[0, ...] if len(register) == 1 else register
        if name in self._temporaries:
            return self._temporaries[name]
        whole, _, component = name.removesuffix("]").partition("[")
        if component.isdecimal() and int(component) < len(self._registers.get(whole, ())):
            return self._registers[whole][int(component), ...]
        names = ", ".join([*self._registers, *self._temporaries])
        raise KeyError(f"there is no register {name!r}; there are {names}")

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self[name][...] = value

    def step(self) -> ChipStep:
        """Do the next step, and return it. After the last, the next run begins."""
        if not self.steps:
            raise ValueError("the program has no steps, since it changes no declared register")
        step = self.steps[self.counter]
        operands = [self[source] if isinstance(source, str) else source for source in step.sources]
        with np.errstate(all="ignore"):
            if step.on_array:
                operands = [np.broadcast_to(np.float32(value), self.shape) for value in operands]
            self[step.target] = self._execute(step, operands)
        self.counter = (self.counter + 1) % len(self.steps)
        return step

    def run(self) -> None:
        """Run the program once, or finish the run that `step` began."""
        for _ in range(self.counter, len(self.steps)):
            self.step()

    def _execute(self, step: ChipStep, args: list[Any]) -> Any:
        match step.op, step.detail:
            case "move", _:
                return args[0]
            case "shift", (dx, dy, border):
                padded = np.pad(args[0], 1, "edge" if border == "edge" else "constant")
                return padded[1 + dy :, 1 + dx :][: self.shape[0], : self.shape[1]]
            case "noise", stream:
                cells = np.arange(args[0].size).reshape(self.shape)
                return noise.draw(args[0], args[1], stream, cells)
            case "sum", _:
                return _total(args[0])
        return ARITHMETIC[step.op](*args)
