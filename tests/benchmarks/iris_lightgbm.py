"""The boosted trees that iris_accuracy races: CIFAR-10 in 200 kB, augmented as our models are."""

import lightgbm
import numpy as np

from irispipe_nodes.iris.noise import Noise
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.iris.sources import load_dataset

BYTES, BYTES_PER_LEAF = 200_000, 5
"""Packed as hardware could: a split in 4 bytes (feature 12 bits, threshold 4, children 8 each) and
a score in 1. LightGBM's own files are over ten times larger."""
COPIES = 4
SETTINGS = {
    "objective": "multiclass",
    "num_class": 10,
    "num_leaves": 16,
    "learning_rate": 0.2,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.06,
    "bagging_fraction": 0.4,
    "bagging_freq": 1,
    "max_bin": 15,
    "bin_construct_sample_cnt": 5000,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}


def describe(ranks):
    """Return each pixel's rank, and its differences from the pixels to its right and below."""
    ranks = ranks.astype(np.int16).reshape(-1, 32, 32)
    planes = ranks, np.diff(ranks, axis=1), np.diff(ranks, axis=2)
    return np.hstack([plane.reshape(len(ranks), -1) for plane in planes])


def least_bytes(trees):
    return BYTES_PER_LEAF * sum(tree["num_leaves"] for tree in trees.dump_model()["tree_info"])


class Augmented(lightgbm.Sequence):
    """Copies of each image: flipped at random, shifted by up to 2 pixels, half of them noisy."""

    def __init__(self, data, copies):
        random, count = np.random.default_rng(0), len(data.labels)
        padded = np.pad(data.images, ((0, 0), (2, 2), (2, 2)), "reflect")
        views = np.lib.stride_tricks.sliding_window_view(padded, (32, 32), (1, 2))
        self.labels, self.ranks = (
            np.tile(data.labels, copies),
            np.empty((copies * count, 1024), "i2"),
        )
        for first in range(0, len(self.ranks), 1000):
            rows = np.arange(first, min(first + 1000, len(self.ranks))) % count
            images = views[rows, *random.integers(0, 5, (2, len(rows)))]
            flipped = random.random(len(rows)) < 0.5
            images[flipped] = images[flipped, :, ::-1]
            noise = Noise(gain=0.01, seed=first) if first // count % 2 else None
            self.ranks[first : first + 1000] = Sensor(data.white, noise=noise).ranks(images)

    def __len__(self):
        return len(self.ranks)

    def __getitem__(self, rows):
        if isinstance(rows, slice):
            return describe(self.ranks[rows]).astype(np.float32)
        return describe(self.ranks[rows])[0].astype(np.float64)


def train(cifar, folder):
    path = folder / "lightgbm.txt"
    if not path.exists():
        examples = Augmented(load_dataset(cifar, "train"), COPIES)
        rounds = BYTES // (BYTES_PER_LEAF * SETTINGS["num_leaves"] * SETTINGS["num_class"])
        data = lightgbm.Dataset(examples, examples.labels, params=SETTINGS)
        lightgbm.train(SETTINGS, data, rounds).save_model(path)
    return lightgbm.Booster(model_file=path)
