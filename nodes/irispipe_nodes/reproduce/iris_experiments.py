"""The experiments of Ahlberg, Åström and Forchheimer (2018). Each returns rows of a table."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from irispipe import usable_cores
from irispipe_nodes.datasets.dataset import Dataset
from irispipe_nodes.grove.method import Task
from irispipe_nodes.grove.model import Model
from irispipe_nodes.grove.paper import Paper
from irispipe_nodes.iris.noise import Noise
from irispipe_nodes.iris.sensor import Sensor

Rows: TypeAlias = list[dict[str, Any]]
TEN, TWO = "10 classes", "horse against ship"
VARIANTS: dict[str, dict[str, Any]] = {
    "Grove, voting": {},
    "forest, voting": {"forest": True},
    "Grove, naive Bayes": {"rule": "bayes"},
}
FERNS, TESTS = range(10, 81, 10), range(3, 9)
BITS = range(10, 0, -1)
READ_SHAPES = ((40, 6), (20, 4))
"""Figure 8's 240 tests, and the 80 of Section 5.3, whose shape the paper doesn't give."""


class Splits(NamedTuple):
    train: Dataset
    test: Dataset

    def task(self, name: str) -> Self:
        """Keep the classes of the task `TEN` or `TWO`."""
        return self if name == TEN else type(self)(*(d.select(["horse", "ship"]) for d in self))


def in_parallel(function: Callable[..., Rows], cases: Iterable[tuple[Any, ...]]) -> Rows:
    """Run the cases in threads, as the kernels release the GIL. Each may copy the data once."""
    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:
        return [row for rows in pool.map(lambda case: function(*case), cases) for row in rows]


def accuracy_by_ferns(model: Model, ranks: NDArray[Any], labels: NDArray[Any]) -> list[float]:
    """Score the first 1, 2, 3… ferns of a model, given the test images' ranks by pixel.

    Ferns are drawn and trained independently, so the first m are a model of m ferns.
    """
    arrays, numbers = model.classifier.to_arrays(), [known.number for known in model.header.classes]
    totals, accuracies = np.zeros((len(labels), len(numbers)), np.int64), []
    for pairs, outputs in zip(arrays["pairs"], arrays["outputs"], strict=True):
        leaves = np.zeros(len(labels), np.uint16)
        for first, second in pairs:
            leaves = 2 * leaves + (ranks[first] < ranks[second])
        scores = outputs if outputs.ndim == 2 else np.eye(len(numbers), dtype=np.int8)[outputs]
        totals += scores.take(leaves, axis=0)
        accuracies.append(float(np.mean(np.take(numbers, totals.argmax(axis=1)) == labels)))
    return accuracies


def ranks_by_pixel(data: Dataset) -> NDArray[np.uint32]:
    return np.ascontiguousarray(Sensor(data.white).ranks(data.images).T)


def _mean_and_sd(values: Any) -> dict[str, float]:
    return {"accuracy": float(np.mean(values)), "sd": float(np.std(values, ddof=1))}


def sizes(gray: Splits, seeds: int) -> Rows:
    """Figures 6 and 7: accuracy against memory. A Grove has at most P / 2T ferns."""
    tasks = {name: gray.task(name) for name in (TWO, TEN)}
    ranks = {name: ranks_by_pixel(data.test) for name, data in tasks.items()}

    def measure(name: str, variant: str, tests: int) -> Rows:
        train, test = tasks[name]
        options: dict[str, Any] = VARIANTS[variant] | {"tests": tests}
        task = Task(*train.size, len(train.classes))
        possible = [m for m in FERNS if "forest" in options or 2 * m * tests <= task.pixels]
        models = (
            Model.train(train, "paper", s, ferns=possible[-1], **options) for s in range(seeds)
        )
        scores = np.array([accuracy_by_ferns(model, ranks[name], test.labels) for model in models])
        return [
            {"task": name, "variant": variant, "ferns": ferns, "tests": tests}
            | {"memory_bytes": Paper(ferns=ferns, **options).memory_bytes(task)}
            | _mean_and_sd(scores[:, ferns - 1])
            for ferns in possible
        ]

    return in_parallel(measure, product(tasks, VARIANTS, TESTS))


def pixels_needed(gray: Splits, seeds: int) -> Rows:
    """Figure 8: how many runs needed each number of pixels, under two rules for stopping."""
    train, test = gray.task(TWO)
    ranks, rows = ranks_by_pixel(test), []
    for ferns, tests in READ_SHAPES:
        models = [Model.train(train, "paper", s, ferns=ferns, tests=tests) for s in range(seeds)]
        pairs = (model.classifier.to_arrays()["pairs"].reshape(-1, 2) for model in models)
        needed = {
            "Algorithm 1": [model.classify(test)[1] for model in models],
            "every fern": [ranks[each].min(axis=1).max(axis=0) + 1 for each in pairs],
        }
        for rule, counts in needed.items():
            rows += [
                {"ferns": ferns, "tests": tests, "rule": rule, "pixels": int(n), "runs": int(runs)}
                for n, runs in zip(*np.unique(counts, return_counts=True), strict=True)
            ]
    return rows


def noise(data: Splits, reading: str, seeds: int) -> Rows:
    """Table 6: the 40×8 Grove, with the low bits of training and test images randomised."""

    def noisy(part: Dataset, bits: int, seed: int, first_frame: int) -> Dataset:
        levels = part.images.reshape(len(part.images), -1)
        levels, _ = Noise(bits=bits, seed=seed).add(levels, part.white, first_frame)
        return replace(part, images=levels.reshape(part.images.shape))

    def measure(name: str, bits: int) -> Rows:
        (train, test), scores = tasks[name], []
        for seed in range(seeds):
            model = Model.train(noisy(train, bits, seed, 0), "paper", seed, ferns=40, tests=8)
            labels, _ = model.classify(noisy(test, bits, seed, len(train.labels)))
            scores.append(np.mean(labels == test.labels))
        return [{"reading": reading, "task": name, "bits": bits} | _mean_and_sd(scores)]

    tasks = {name: data.task(name) for name in (TEN, TWO)}
    return in_parallel(measure, product(tasks, BITS))
