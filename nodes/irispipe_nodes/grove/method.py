"""What every classifier method provides, so that one voter and one file format serve them all."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pydantic
from numpy.typing import NDArray

UNDECIDED = -1
CYCLES_TO_SKIP = 2
"""Eq. 8's cost of an address that no test uses: it is fetched and looked up."""
Arrays: TypeAlias = Mapping[str, NDArray[Any]]


class Task(NamedTuple):
    """The size of the sensor, and the number of classes to tell apart."""

    width: int
    height: int
    classes: int

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Examples(NamedTuple):
    """Images to learn from."""

    images: NDArray[Any]
    """Unsigned levels, count × height × width."""
    white: int
    truth: NDArray[np.int64]
    """Class indices, from 0."""


class Costs(NamedTuple):
    """What a classifier asks of its hardware."""

    table_bytes: int
    """Every constant array that is needed to classify."""
    working_bytes: int
    """Every array that is written to during a frame."""
    worst_cycles: int
    """For one frame, at a cycle per look-up, comparison, write or addition (Section 6.3)."""


class Tally(Protocol):
    """A classifier's working memory for one frame."""

    def reset(self) -> None:
        """Begin a frame."""

    def read(self, addresses: NDArray[np.uint32]) -> tuple[int, int]:
        """Read until decided. Return how many were read, and the class's index or `UNDECIDED`."""


class Classifier(Protocol):
    """A trained classifier's tables."""

    @classmethod
    def load(cls, task: Task, arrays: Arrays) -> Self:
        """Undo `to_arrays`. Raise `ValueError` or `KeyError` unless the tables are safe to run."""

    def to_arrays(self) -> Arrays:
        """Return what a model file stores."""

    @property
    def costs(self) -> Costs:
        """The memory and time that it needs."""

    def cycles(self, addresses: int) -> int:
        """Return the cost of reading a frame's first addresses, by the rules of `worst_cycles`."""

    def tally(self) -> Tally:
        """Return fresh working memory."""


class Method(pydantic.BaseModel, extra="forbid", allow_inf_nan=False):
    """A way to train a classifier. Its fields are its options."""

    classifier_type: ClassVar[type[Classifier]]

    @abstractmethod
    def check(self, task: Task) -> None:
        """Raise `InputError` if these options can't work for `task`."""

    @abstractmethod
    def train(self, task: Task, examples: Examples, seed: int) -> Classifier:
        """Learn a task that passed `check`. Every class has an example."""
