"""The instruction set of the cellular processor array (CPA).

A plane is one float32 in every cell. A scalar is one float64 in the array's controller. Each
instruction makes one new value from earlier ones, which it names by their index in the program.

    load       a register's value as the run began     detail: (register, component)
    const      a scalar                                detail: its value
    broadcast  a scalar, in every cell
    shift      a plane, as one neighbour holds it      detail: (dx, dy, border)
    sum        the scalar total of a plane
    noise      unit noise, from a seed and a count     detail: a number that tells draws apart

The rest is ARITHMETIC, on all planes or all scalars. A mask is a value of 0 or 1.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

Border = Literal["edge", "zero"]
"""What a cell reads from beyond the array: its own value, or zero."""
LANES = 16
"""A row is summed in this many interleaved float32 parts, which are then added half onto half.
Rows are totalled from the top in float64. The order is fixed so that every run gives one result."""
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "minimum": lambda a, b: np.where(a < b, a, b),
    "maximum": lambda a, b: np.where(a > b, a, b),
    "less": np.less,
    "where": np.where,
}


class Instruction(NamedTuple):
    op: str
    args: tuple[int, ...]
    is_plane: bool
    detail: Any = None


class Origin(NamedTuple):
    """Where an instruction was first emitted: the part of the program, and its `file:line`."""

    part: str
    line: str


@dataclass(frozen=True)
class Program:
    """Straight-line code over named registers, which keep their values between runs."""

    planes: Mapping[str, int]
    """The plane registers, with the number of components of each."""
    scalars: Mapping[str, int]
    instructions: tuple[Instruction, ...]
    writes: Mapping[tuple[str, int], int]
    """The value that each (register, component) takes when the run ends."""
    origins: Mapping[int, Origin] = field(default_factory=dict, compare=False)

    def components(self, planes: bool) -> list[tuple[str, int]]:
        """Return each (register, component) of the planes, or of the scalars."""
        counts = self.planes if planes else self.scalars
        return [(name, i) for name, count in counts.items() for i in range(count)]

    def name(self, register: tuple[str, int]) -> str:
        """Return a component's name in a listing."""
        name, i = register
        return name if (self.planes.get(name) or self.scalars[name]) == 1 else f"{name}[{i}]"

    def needed(self, roots: Iterable[int], stop: Callable[[int], bool] | None = None) -> list[int]:
        """Return the roots and their dependencies, in order. The search ends at a `stop`."""
        found = set(roots)
        for index in reversed(range(len(self.instructions))):
            if index in found and not (stop and stop(index)):
                found.update(self.instructions[index].args)
        return sorted(found)

    def masks(self) -> set[int]:
        """Return the planes that can only be 0 or 1: comparisons, and choices between masks."""
        binary: set[int] = set()
        for index, (op, args, _, detail) in enumerate(self.instructions):
            sources = args[1:] if op == "where" else args
            selects = op in ("where", "minimum", "maximum", "shift", "broadcast")
            literal = op == "const" and detail in (0, 1)
            if op == "less" or literal or (selects and binary.issuperset(sources)):
                binary.add(index)
        return {index for index in binary if self.instructions[index].is_plane}
