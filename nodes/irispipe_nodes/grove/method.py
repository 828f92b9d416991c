"""What every classifier method provides, so that one voter and one file format serve them all."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.iris.dataset import Dataset

UNDECIDED = -1


class Tally(Protocol):
    """A classifier's working memory for one frame."""

    def reset(self) -> None:
        """Begin a frame."""

    def read(self, addresses: NDArray[np.uint32]) -> tuple[int, int]:
        """Read until decided. Return how many were read, and the class's index or `UNDECIDED`."""


class Classifier(Protocol):
    """A trained classifier's tables."""

    @classmethod
    def train(cls, data: Dataset, seed: int, **options: int) -> Self:
        """Learn to tell `data.classes` apart, each of which has images."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], pixels: int, classes: int) -> Self:
        """Undo `to_arrays`. Raise `ValueError` or `KeyError` unless they are safe to run."""

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return what a model file stores."""

    @property
    def table_bytes(self) -> int:
        """The size of every array that a tally looks things up in."""

    def tally(self) -> Tally:
        """Return fresh working memory."""
