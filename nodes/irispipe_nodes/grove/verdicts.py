"""The scorer's payload. Users also import the voter's, `Verdicts`, from here."""

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.iris.verdicts import Verdicts


class Scores(Verdicts):
    """Verdicts beside the truth."""

    truth: NDArray[np.int64]
    """The true class's number in the data that was shown."""
    correct: NDArray[np.bool_]
    """True if the verdict is complete and names the true class."""
