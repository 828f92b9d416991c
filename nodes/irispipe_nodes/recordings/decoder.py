"""What every format's decoder offers the reader."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError

TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class Hints:
    """What the user says of a file that doesn't describe itself."""

    columns: str | None = None
    time_unit: TimeUnit | None = None


class Block(NamedTuple):
    """Consecutive events, as fresh columns of `Events`, and how much of the file has been read."""

    t: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]
    share_done: float


class Decoder:
    """Reads one format. Making one reads only a little of the file, and refuses a wrong one."""

    format: ClassVar[str]

    def __init__(self, path: Path, hints: Hints) -> None:
        self.path = path
        self.size: tuple[int, int] | None = None
        """Width and height, if the file states them."""
        self.assumed: list[str] = []
        """What the file doesn't state and was inferred."""
        self.warnings: dict[str, str] = {}
        """What is wrong with the file, by kind. Complete once `blocks` has ended."""

    def blocks(self) -> Iterator[Block]:
        """Yield all events in the file's order, a bounded number at a time."""
        raise NotImplementedError

    def compile_kernels(self) -> None:
        """Compile now whatever `blocks` will need."""

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")
