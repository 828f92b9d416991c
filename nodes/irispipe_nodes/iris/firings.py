"""The payloads of an intensity-ranking sensor."""

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.iris.columns import Columns


class Firings(Columns):
    """Pixels in the order in which they fired. A packet may hold part of a frame, or many."""

    address: NDArray[np.uint32]
    """x + width · y, from the top-left."""
    frame: NDArray[np.uint32]
    """The exposure's number, from 0."""
    width: int
    height: int

    def validate(self) -> None:
        super().validate()
        if len(self) and (highest := int(self.address.max())) >= self.width * self.height:
            raise ValueError(f"address {highest} is outside a {self.width}×{self.height} sensor")


class Labels(Columns):
    """The true class of each frame, by its number in the data set."""

    frame: NDArray[np.uint32]
    label: NDArray[np.int64]
