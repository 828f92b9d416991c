"""The paper's classifiers: random ferns, each trained by counting (Sections 3 to 6)."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.grove.ferns import MAX_TESTS, Ferns, find_leaf
from irispipe_nodes.grove.method import Examples, Method, Task
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.jit.kernels import kernel

_MAX_COUNTERS = 2**27
_MAX_FERNS = 100_000
_UNITS_PER_NAT = 2**20


class Paper(Method):
    """The paper's voting Grove, or one of the variants that it is compared with."""

    classifier_type = Ferns

    ferns: int = 40
    tests: int = 8
    forest: bool = False
    """Let a pixel be in any number of tests, as in an unrestricted forest (Section 4.2)."""
    sampling: Literal["uniform", "brief"] = "uniform"
    """BRIEF draws the pixels from a Gaussian about the centre (Section 4.4)."""
    rule: Literal["vote", "bayes"] = "vote"
    """A vote from each fern, or naive Bayes (Eq. 3)."""

    def memory_bytes(self, task: Task) -> int:
        """Return the paper's total memory requirement: Eq. 4 for voting, Eq. 6 for naive Bayes."""
        leaf_bytes = 1 if self.rule == "vote" else 4 * task.classes
        return self.ferns * (2 * self.tests + (leaf_bytes << self.tests)) + 3 * task.pixels

    def rough_memory_bytes(self, task: Task) -> int:
        """Return Eq. 5 or Eq. 7, which leave out the Test Result Table."""
        return self.memory_bytes(task) - 2 * self.ferns * self.tests

    def cycles(self, task: Task, used_share: float | None = None) -> float:
        """Return Eq. 8 where a share f of the pixels is in tests; by default its bound, Eq. 9."""
        used = 2 * self.ferns * self.tests if used_share is None else used_share * task.pixels
        return 2 * task.pixels + 3 * used + 4 * used / self.tests

    def check(self, task: Task) -> None:
        ferns, tests, pixels = self.ferns, self.tests, task.pixels
        if not 1 <= ferns <= _MAX_FERNS or not 1 <= tests <= MAX_TESTS:
            raise InputError(f"a Grove has 1 to {_MAX_FERNS:,} ferns, of 1 to {MAX_TESTS} tests")
        if 2 * ferns * tests > pixels and not self.forest:
            fit = pixels // (2 * tests)
            raise InputError(
                f"a Grove uses each pixel once, so {ferns} ferns of {tests} tests need "
                f"{2 * ferns * tests} pixels, but the images have {pixels}. "
                + (f"Set ferns to {fit} or fewer, use" if fit else "Use")
                + " fewer tests, or train a forest."
            )
        if ferns * 2**tests * task.classes > _MAX_COUNTERS:
            raise InputError(
                f"{ferns} ferns × {2**tests} leaves × {task.classes} classes is past the limit of "
                f"{_MAX_COUNTERS:,} counters. Use fewer tests."
            )

    def train(self, task: Task, examples: Examples, seed: int) -> Ferns:
        """Section 5.2: draw the pairs at random, and count each leaf's examples by class."""
        pairs = self._draw_pairs(task, np.random.default_rng(seed))
        counts = np.zeros((self.ferns, 2**self.tests, task.classes), np.int32)
        sensor, step = Sensor(examples.white), max(1, 2**18 // task.pixels)
        for first in range(0, len(examples.truth), step):
            rows = slice(first, first + step)
            _count_leaves(sensor.ranks(examples.images[rows]), examples.truth[rows], pairs, counts)
        # Eq. 1 with R = 1. The paper's denominator has C · R, with which leaves don't sum to 1.
        totals = np.bincount(examples.truth) + 2**self.tests
        chances = ((fern + 1) / totals for fern in counts)
        if self.rule == "vote":
            votes = [fern.argmax(axis=1) for fern in chances]
            return Ferns(task, pairs, np.array(votes, np.min_scalar_type(task.classes - 1)))
        # Eq. 3 in 32-bit fixed point, so that a sum doesn't depend on the order of its terms.
        scores = [np.rint(np.log(fern) * _UNITS_PER_NAT).astype(np.int32) for fern in chances]
        return Ferns(task, pairs, np.array(scores))

    def _draw_pairs(self, task: Task, random: np.random.Generator) -> NDArray[np.uint32]:
        shape, chances = (self.ferns, self.tests, 2), None
        if self.sampling == "brief":
            chances = np.outer(_gaussian(task.height), _gaussian(task.width)).ravel()
        if self.forest:
            pairs = random.choice(task.pixels, shape, p=chances)
            while (same := pairs[..., 0] == pairs[..., 1]).any():
                pairs[same] = random.choice(task.pixels, (same.sum(), 2), p=chances)
        else:
            pairs = random.choice(task.pixels, shape, replace=False, p=chances)
            if chances is not None:
                random.shuffle(pairs.reshape(-1))  # Otherwise the first ferns get the centre.
        return pairs.astype(np.uint32)


def _gaussian(side: int) -> NDArray[np.float64]:
    """Return a Gaussian's weights, with a standard deviation of a fifth of the side."""
    weights = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / (side / 5)) ** 2)
    return np.asarray(weights / weights.sum())


@kernel
def _count_leaves(
    ranks: NDArray[np.uint32], truth: NDArray[Any], pairs: NDArray[Any], counts: NDArray[np.int32]
) -> None:
    for image in range(len(ranks)):
        for fern in range(len(pairs)):
            counts[fern, find_leaf(ranks[image], pairs[fern]), truth[image]] += 1
