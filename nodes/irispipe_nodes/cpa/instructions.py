"""The instruction set of the cellular processor array (CPA).

A plane is one float32 in every cell. A scalar is one float64 in the array's controller. Each
instruction makes one new value from earlier ones, which it names by their place in the program.

    load       a register's value as the run began     detail: (register, component)
    const      a scalar                                detail: its value
    broadcast  a scalar, in every cell
    shift      a plane, as one neighbour holds it      detail: (dx, dy, border)
    sum        the scalar total of a plane

The rest is ARITHMETIC, on all planes or all scalars. A mask is a value of 0 or 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Program:
    """Straight-line code over named registers, which keep their values between runs."""

    planes: Mapping[str, int]
    """The plane registers, with the number of components of each."""
    scalars: Mapping[str, int]
    instructions: tuple[Instruction, ...]
    writes: Mapping[tuple[str, int], int]
    """The value that each (register, component) takes when the run ends."""
