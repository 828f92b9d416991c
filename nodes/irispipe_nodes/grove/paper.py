"""The paper's voting Grove: random ferns in which no pixel is used twice (Section 4)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.grove.method import UNDECIDED
from irispipe_nodes.iris.dataset import Dataset
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.jit import kernel

MAX_TESTS = 16
_MAX_COUNTERS = 2**27
_FERN_SHIFT = 5
"""A Grove Table entry is 0 if empty, else (fern + 1) << 5 | the test's bit << 1 | Comp."""


class Grove:
    """M ferns of T tests. A test is true if the first pixel of its pair fires first."""

    def __init__(self, pairs: NDArray[Any], outputs: NDArray[Any], pixels: int, classes: int):
        self.pairs = pairs
        """The Fern Input Tables: M × T × 2 addresses."""
        self.outputs = outputs.astype(np.min_scalar_type(classes - 1), order="C")
        """The Fern Output Tables: M × 2^T class indices. Test 0 is a leaf's highest bit."""
        self.classes = classes
        fern, test, side = np.indices(pairs.shape)
        entries = (fern + 1) << _FERN_SHIFT | (pairs.shape[1] - 1 - test) << 1 | (side == 0)
        self.table = np.zeros(pixels, np.min_scalar_type(entries.max()))
        """The Grove Table (Table 4), by address."""
        self.table[pairs] = entries

    @classmethod
    def train(cls, data: Dataset, seed: int, ferns: int = 40, tests: int = 8, **_: int) -> Self:
        """Section 5.2: draw the pairs at random, and let each leaf vote for its likeliest class."""
        pixels, classes = data.images[0].size, len(data.classes)
        _check_shape(ferns, tests, pixels, classes)
        pairs = np.random.default_rng(seed).choice(pixels, (ferns, tests, 2), replace=False)
        truth = np.searchsorted([category.number for category in data.classes], data.labels)
        counts = np.zeros((ferns, 2**tests, classes), np.int32)
        sensor, step = Sensor(data.white), max(1, 2**18 // pixels)
        for first in range(0, len(truth), step):
            rows = slice(first, first + step)
            _count_leaves(sensor.ranks(data.images[rows]), truth[rows], pairs, counts)
        # Eq. 1 with R = 1. The paper's denominator has C · R, with which leaves don't sum to 1.
        totals = np.bincount(truth) + 2**tests
        outputs = np.array([((fern + 1) / totals).argmax(axis=1) for fern in counts])
        return cls(pairs, outputs, pixels, classes)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], pixels: int, classes: int) -> Self:
        pairs, outputs = arrays["pairs"], arrays["outputs"]
        ferns, tests, sides = pairs.shape
        if sides != 2 or not 0 < tests <= MAX_TESTS or outputs.shape != (ferns, 2**tests):
            raise ValueError("its tables differ in shape")
        if pairs.dtype.kind != "u" or pairs.max() >= pixels or len(np.unique(pairs)) < pairs.size:
            raise ValueError("its tests repeat a pixel or lie outside the sensor")
        if outputs.dtype.kind != "u" or outputs.max() >= classes:
            raise ValueError("a fern votes for an unknown class")
        return cls(pairs, outputs, pixels, classes)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"pairs": self.pairs.astype(np.uint32), "outputs": self.outputs}

    @property
    def table_bytes(self) -> int:
        return self.table.nbytes + self.outputs.nbytes

    def tally(self) -> "GroveTally":
        return GroveTally(self)


class GroveTally:
    """The variables of Algorithm 1."""

    def __init__(self, grove: Grove) -> None:
        self._grove = grove
        ferns = len(grove.outputs)
        self._memory = np.zeros(2 * ferns + grove.classes, np.uint32)
        self._done, self._result, self._votes = np.split(self._memory, [ferns, 2 * ferns])

    def reset(self) -> None:
        self._memory.fill(0)

    def read(self, addresses: NDArray[np.uint32]) -> tuple[int, int]:
        grove = self._grove
        return _classify(
            addresses, grove.table, grove.outputs, self._done, self._result, self._votes
        )


def _check_shape(ferns: int, tests: int, pixels: int, classes: int) -> None:
    if ferns < 1 or not 1 <= tests <= MAX_TESTS:
        raise InputError(f"a Grove has one fern or more, of 1 to {MAX_TESTS} tests")
    if 2 * ferns * tests > pixels:
        fit = pixels // (2 * tests)
        raise InputError(
            f"a Grove uses each pixel once, so {ferns} ferns of {tests} tests need "
            f"{2 * ferns * tests} pixels, but the images have {pixels}. "
            + (f"Set ferns to {fit} or fewer, or use fewer tests." if fit else "Use fewer tests.")
        )
    if ferns * 2**tests * classes > _MAX_COUNTERS:
        raise InputError(
            f"{ferns} ferns × {2**tests} leaves × {classes} classes is past the limit of "
            f"{_MAX_COUNTERS:,} counters. Use fewer tests."
        )


@kernel
def _count_leaves(
    ranks: NDArray[np.uint32], truth: NDArray[Any], pairs: NDArray[Any], counts: NDArray[np.int32]
) -> None:
    for image in range(len(ranks)):
        for fern in range(len(pairs)):
            leaf = 0
            for test in range(pairs.shape[1]):
                first, second = pairs[fern, test, 0], pairs[fern, test, 1]
                leaf = 2 * leaf + (ranks[image, first] < ranks[image, second])
            counts[fern, leaf, truth[image]] += 1


@kernel
def _classify(
    addresses: NDArray[np.uint32],
    table: NDArray[Any],
    outputs: NDArray[Any],
    done: NDArray[np.uint32],
    result: NDArray[np.uint32],
    votes: NDArray[np.uint32],
) -> tuple[int, int]:
    """Algorithm 1, resumable, with a count of votes per class in place of TotalVote."""
    all_done = outputs.shape[1] - 1
    ferns_to_go = len(outputs) - np.int64(votes.sum())
    for place in range(len(addresses)):
        address = addresses[place]
        if address >= len(table) or table[address] == 0:
            continue
        entry = np.int64(table[address])
        fern = np.uint32((entry >> _FERN_SHIFT) - 1)
        # Masks stand in for the paper's test of Done, a branch that no processor could predict.
        before = done[fern]
        fresh = (1 << (entry >> 1 & MAX_TESTS - 1)) & ~before
        result[fern] |= fresh * (entry & 1)
        done[fern] = before | fresh
        if (fresh != 0) & (before | fresh == all_done):
            votes[outputs[fern, result[fern]]] += 1
            ferns_to_go -= 1
            winner = _certain_winner(votes, ferns_to_go)
            if winner != UNDECIDED:
                return place + 1, winner
    return len(addresses), UNDECIDED


@kernel
def _certain_winner(votes: NDArray[np.uint32], ferns_to_go: np.int64) -> int:
    """Return the class that wins however the open ferns vote. A tie goes to the lowest class.

    For two classes this is the paper's TotalVote > FernsToGo, or TotalVote ≤ −FernsToGo.
    """
    leader = int(votes.argmax())
    for rival in range(len(votes)):
        if rival != leader and votes[rival] + ferns_to_go + (rival < leader) > votes[leader]:
            return UNDECIDED
    return leader
