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


class Arithmetic(NamedTuple):
    """An operation's meaning, and its spelling in compiled code."""

    apply: Callable[..., Any]
    source: str


ARITHMETIC = {
    "add": Arithmetic(np.add, "{} + {}"),
    "sub": Arithmetic(np.subtract, "{} - {}"),
    "mul": Arithmetic(np.multiply, "{} * {}"),
    "div": Arithmetic(np.divide, "{} / {}"),
    "neg": Arithmetic(np.negative, "-{}"),
    "abs": Arithmetic(np.abs, "abs({})"),
    "sqrt": Arithmetic(np.sqrt, "sqrt({})"),
    "min": Arithmetic(lambda a, b: np.where(a < b, a, b), "select({0} < {1}, {0}, {1})"),
    "max": Arithmetic(lambda a, b: np.where(a > b, a, b), "select({0} > {1}, {0}, {1})"),
    "less": Arithmetic(np.less, "{number}({} < {})"),
    "where": Arithmetic(np.where, "select({} != {number}(0), {}, {})"),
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
