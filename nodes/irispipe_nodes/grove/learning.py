"""Trains output tables jointly, by softmax regression, for any method that sums rows of tables."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
import pydantic
from numpy.typing import NDArray

from irispipe import freeze
from irispipe_nodes.grove.method import Examples, Method, Task
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.jit.kernels import kernel
from irispipe_nodes.jit.lanes import LANES, nudge_rows, sum_rows, whole_lanes

POSES = 64
"""For data augmentation, training uses this many shifted or zoomed placings of the model over the
image. Pose 0 is the one that the voter uses."""
_NOISY_WHITE = 2**20 - 1
_EXPOSED_PIXELS = 2**29
"""About how many pixels training ranks. Past that, an exposure serves for several samples."""
_ROUND, _BATCH = 2048, 64
"""Images are exposed a round at a time, and their rows are looked up a batch at a time."""


class Features(Protocol):
    """Which rows of its tables a method sums for an image."""

    tables: int
    """A table's scores start from half of those of the table before."""
    rows: int
    """The number of rows in each table."""

    def summarise(self, sensor: Sensor, images: NDArray[Any], jitter: NDArray[Any]) -> NDArray[Any]:
        """Expose images, and return what `find_rows` needs of each.

        `jitter` has a random number from −1 to 1 for each image, for the method's own augmentation.
        """

    def find_rows(
        self, table: int, summaries: NDArray[Any], picks: NDArray[Any], poses: NDArray[Any]
    ) -> tuple[NDArray[np.uint16], NDArray[np.int64]]:
        """Return a list of rows for each picked summary, and the length of each list."""


class Schedule(NamedTuple):
    """How long and how fast a method learns from 50,000 images. See `scarcity` for others."""

    samples: int
    step: float
    """By how much the first samples move their own scores, in nats per unit of error."""
    noises: tuple[tuple[float, float], ...]
    """Pairs of gain noise and dark noise, as a share of white. The exposures take them in turn."""


class Learned(Method):
    """The options of the methods that train this way."""

    epochs: int | None = pydantic.Field(None, gt=0, le=10_000)
    """Passes over the images. By default, more for a smaller data set."""
    flip: bool | None = None
    """Whether a mirrored image has the same class. By default a short trial run finds out."""

    def learn(
        self, features: Features, examples: Examples, schedule: Schedule, seed: int
    ) -> tuple[NDArray[np.int8], float]:
        """Return int8 scores as tables × rows × classes, and their units per nat."""
        count, (pilot_random, random) = len(examples.truth), np.random.default_rng(seed).spawn(2)
        samples = max(2 * count, int(schedule.samples / scarcity(examples) ** 2))
        samples = self.epochs * count if self.epochs else samples
        flip = self.flip
        if flip is None:
            pilot = _Learner(features, examples, schedule, pilot_random, [features.tables // 2])
            flip = pilot.is_symmetric(samples // 6)
        learner = _Learner(features, examples, schedule, random, list(range(features.tables)))
        learner.fit(np.arange(count), samples, flip)
        scores = np.array(list(learner.weights.values()))[..., : learner.classes]
        units = 127 / max(float(np.abs(scores).max()), 1e-6)
        return np.rint(scores * units).astype(np.int8), units


def scarcity(examples: Examples) -> float:
    """Return 1 for 50,000 images, and twice as much for each sixteenth as many.

    A smaller data set gets more passes and longer steps, and its model is trusted less.
    """
    return math.pow(50_000 / len(examples.truth), 0.25)


def block_side(task: Task) -> int:
    """Return how many pixels across stand for one, so that a model sees about 32×32."""
    return max(1, math.isqrt(task.pixels) // 28)


def most_shift(side: int) -> int:
    """Return by how many places training moves an image that is `side` across."""
    return side // 14


class _Learner:
    """Stochastic gradient descent from zero, with a rate that falls linearly to zero."""

    def __init__(
        self,
        features: Features,
        examples: Examples,
        schedule: Schedule,
        random: np.random.Generator,
        tables: list[int],
    ) -> None:
        self.features, self.examples, self.random = features, examples, random
        self.schedule, self.step = schedule, schedule.step * min(3, scarcity(examples))
        self.classes = int(examples.truth.max()) + 1
        self.weights = {k: _aligned(features.rows, whole_lanes(self.classes)) for k in tables}
        self._rates: dict[int, NDArray[np.float32]] = {}
        self._normals = random.standard_normal(2**18 + examples.images[0].size, np.float32)

    def fit(self, chosen: NDArray[np.int64], samples: int, flip: bool) -> None:
        random, affordable = self.random, _EXPOSED_PIXELS // self.examples.images[0].size
        exposures = min(samples, max(2 * len(chosen), min(16 * len(chosen), affordable)))
        epochs = [random.permutation(chosen) for _ in range(-(-exposures // len(chosen)))]
        rounds = np.array_split(np.concatenate(epochs)[:exposures], -(-exposures // _ROUND))
        # One round is learnt while the next is exposed.
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(float)  # The first round has nothing to wait for.
            for done, shown in enumerate(rounds):
                mirrored = flip & (random.random(len(shown)) < 0.5)
                summaries = self._summarise(shown, mirrored, augment=True)
                picks = np.arange(len(shown) * samples // exposures) % len(shown)
                if len(picks) > len(shown):
                    random.shuffle(picks)
                poses = random.integers(1, POSES, len(picks))
                decay = 1 - (done + np.arange(len(picks)) / len(picks)) / len(rounds)
                truth = self.examples.truth[shown[picks]]
                running.result()
                running = thread.submit(self._train_round, summaries, picks, poses, truth, decay)
            running.result()

    def is_symmetric(self, samples: int) -> bool:
        """Train without mirroring, and tell whether held-out images do as well when mirrored."""
        order = self.random.permutation(len(self.examples.truth))
        held, kept = np.split(order, [min(_ROUND, len(order) // 5)])
        if len(held) < 20:
            return False
        self.fit(kept, max(samples, len(kept)), flip=False)
        plain, mirrored = (self._loss(held, mirror) for mirror in (False, True))
        shares = np.unique(self.examples.truth, return_counts=True)[1] / len(order)
        learnt = float(-shares @ np.log(shares)) - plain
        return learnt > 0 and mirrored - plain < 0.15 * min(plain + 0.1, learnt)

    def _loss(self, held: NDArray[np.int64], mirror: bool) -> float:
        summaries = self._summarise(held, np.full(len(held), mirror), augment=False)
        picks, truth, decay = np.arange(len(held)), self.examples.truth[held], np.zeros(len(held))
        return self._train_round(summaries, picks, np.zeros_like(held), truth, decay) / len(held)

    def _summarise(
        self, shown: NDArray[np.int64], mirrored: NDArray[np.bool_], augment: bool
    ) -> NDArray[Any]:
        """Expose images. With `augment`, they get the schedule's noise."""
        parts, source = [], self.examples.images
        step = max(1, min(2**17 // source[0].size, len(shown) // len(self.schedule.noises)))
        for turn, first in enumerate(range(0, len(shown), step)):
            images, white = source[shown[first : first + step]], self.examples.white
            flipped = mirrored[first : first + step]
            images[flipped] = images[flipped, :, ::-1]
            gain, dark = self.schedule.noises[turn % len(self.schedule.noises)]
            if augment and gain:
                starts = self.random.integers(0, 2**18, len(images))
                noisy = _add_noise(
                    images.reshape(len(images), -1), gain, dark, self._normals, starts
                )
                images, white = noisy.reshape(images.shape), _NOISY_WHITE
            jitter = augment * self.random.uniform(-1, 1, len(images))
            parts.append(self.features.summarise(Sensor(white), freeze(images), jitter))
        return np.concatenate(parts)

    def _train_round(
        self,
        summaries: NDArray[Any],
        picks: NDArray[Any],
        poses: NDArray[Any],
        truth: NDArray[Any],
        decay: NDArray[Any],
    ) -> float:
        """Train each table in turn, with the rates scaled by `decay`. Return the total loss."""
        scores, loss = np.zeros((len(picks), whole_lanes(self.classes)), np.float32), 0.0
        for table, weights in self.weights.items():
            scores /= 2
            if table not in self._rates:
                found = self.features.find_rows(table, summaries, picks[:1024], poses[:1024])
                self._rates[table] = self._choose_rates(*found)
            for first in range(0, len(picks), _BATCH):
                part = slice(first, first + _BATCH)
                rows, lengths = self.features.find_rows(table, summaries, picks[part], poses[part])
                rates, classes = self._rates[table], self.classes
                loss += _descend(
                    weights, rates, rows, lengths, truth[part], decay[part], scores[part], classes
                )
        return loss

    def _choose_rates(self, rows: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.float32]:
        """Return each row's learning rate. It is lower for rows that an image uses many times."""
        power = np.zeros(self.features.rows)
        for used, length in zip(rows, lengths, strict=True):
            power += np.bincount(used[:length], minlength=len(power)) ** 2 / len(rows)
        rates = 1 / (np.sqrt(0.1 + power) + power / 2)
        return np.asarray(rates * self.step / max(float(rates @ power), 1), np.float32)


def _aligned(rows: int, lanes: int) -> NDArray[np.float32]:
    """Return zeros in which no vector straddles two cache lines."""
    memory = np.zeros(rows * lanes + LANES, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: rows * lanes].reshape(rows, lanes)


@kernel
def _add_noise(
    levels: NDArray[Any],
    gain: float,
    dark: float,
    normals: NDArray[np.float32],
    starts: NDArray[np.int64],
) -> NDArray[np.uint32]:
    """Add noise on a pedestal, so that dark noise makes black pixels fire in random order."""
    noisy = np.empty(levels.shape, np.uint32)
    for image in range(len(levels)):
        light, draws = levels[image], normals[starts[image] :]
        scale = 1 / max(light.max(), 1)
        for pixel in range(len(light)):
            share = light[pixel] * scale
            share += draws[pixel] * math.sqrt((gain * share) ** 2 + dark**2)
            noisy[image, pixel] = np.uint32((0.05 + 0.85 * share) * _NOISY_WHITE)
    return noisy


@kernel
def _descend(
    weights: NDArray[np.float32],
    rates: NDArray[np.float32],
    rows: NDArray[np.uint16],
    lengths: NDArray[np.int64],
    truth: NDArray[np.int64],
    decay: NDArray[np.float64],
    all_scores: NDArray[np.float32],
    classes: int,
) -> float:
    """Add each sample's rows to its scores and take a gradient step. Return the cross-entropy."""
    lanes, loss = weights.shape[1], 0.0
    steps = np.zeros(lanes, np.float32)
    for sample in range(len(rows)):
        scores = all_scores[sample]
        for lane in range(0, lanes, LANES):
            sum_rows(weights, lanes, rows[sample], lengths[sample], lane, scores)
        best, total = scores[0], 0.0
        for index in range(classes):
            best = max(best, scores[index])
        for index in range(classes):
            steps[index] = math.exp(max(scores[index] - best, -30))
            total += steps[index]
        loss += math.log(total) + best - scores[truth[sample]]
        for index in range(classes):
            steps[index] = decay[sample] * ((index == truth[sample]) - steps[index] / total)
        for lane in range(0, lanes, LANES):
            nudge_rows(weights, lanes, rows[sample], lengths[sample], lane, steps, rates)
    return loss
