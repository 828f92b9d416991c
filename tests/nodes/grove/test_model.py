from pathlib import Path

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.datasets.dataset import Category, Dataset
from irispipe_nodes.grove.method import Task
from irispipe_nodes.grove.model import Model
from irispipe_nodes.grove.paper import Paper
from irispipe_nodes.grove.scorer import match_classes
from tests.nodes.grove import reference

IMAGES = np.random.default_rng(0).integers(0, 9, (300, 8, 8))
LABELS = np.repeat([0, 1, 2], [200, 70, 30])
DATA = Dataset.from_arrays(IMAGES, LABELS)


def test_each_leaf_votes_by_equation_1():
    grove = Model.train(DATA, "paper", ferns=8, tests=4).classifier
    assert sorted(grove.pairs.ravel()) == list(range(64))
    leaves = reference.leaves(IMAGES, grove.pairs)
    for fern, leaf in np.ndindex(8, 16):
        counts = np.bincount(LABELS[leaves[:, fern] == leaf], minlength=3)
        assert grove.outputs[fern, leaf] == np.argmax((counts + 1) / [216, 86, 46])
    assert grove.costs.table_bytes == 8 * 16 + 64 * 2


def test_naive_bayes_holds_the_logarithms_of_equation_1():
    forest = Model.train(DATA, "paper", ferns=50, tests=3, forest=True, rule="bayes").classifier
    leaves = reference.leaves(IMAGES, forest.pairs)
    for fern, leaf in np.ndindex(50, 8):
        counts = np.bincount(LABELS[leaves[:, fern] == leaf], minlength=3)
        chances = np.exp(forest.outputs[fern, leaf] / 2**20)
        assert chances == pytest.approx((counts + 1) / [208, 78, 38], rel=1e-5)
    assert (forest.pairs[..., 0] != forest.pairs[..., 1]).all()


@pytest.mark.parametrize("forest", [False, True])
def test_brief_draws_from_a_gaussian_about_the_centre(forest):
    data = Dataset.from_arrays(np.ones((2, 100, 200)), [0, 1])
    pairs = Model.train(data, "paper", sampling="brief", forest=forest).classifier.pairs
    y, x = np.divmod(pairs.ravel(), 200)
    assert (y.mean(), x.mean(), y.std(), x.std()) == pytest.approx((50, 100, 19, 38), rel=0.08)
    assert forest or len(np.unique(pairs)) == pairs.size


def test_equations_4_to_9_on_the_paper_s_example():
    task, vote, bayes = (
        Task(512, 512, 10),
        *(Paper(ferns=100, tests=10, rule=rule) for rule in ("vote", "bayes")),
    )
    assert vote.memory_bytes(task) == 2000 + 100 * 1024 + 768 * 1024
    assert vote.rough_memory_bytes(task) == 868 * 1024
    assert bayes.memory_bytes(task) - 2000 == bayes.rough_memory_bytes(task) == 4768 * 1024
    assert vote.cycles(task) == 2 * 512**2 + 6000 + 800
    assert vote.cycles(task, 1000 / 512**2) == pytest.approx(2 * 512**2 + 3400)
    two = Model.train(DATA.select(["0", "1"]), "paper", ferns=4)
    assert two.costs.worst_cycles == Paper(ferns=4).cycles(two.header.task)


def test_the_file_depends_on_the_seed_alone_and_loads_back():
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        model = Model.train(DATA, "paper", seed=seed, ferns=4)
        model.save(name)
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()
    loaded = Model.load("c")
    assert loaded.header == model.header
    np.testing.assert_equal(vars(loaded.classifier), vars(model.classifier))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {}, "need 640 pixels, but the images have 64. Set ferns to 4"),
        (DATA, {"ferns": 1, "tests": 17}, "1 to 16 tests"),
        (DATA, {"method": "oak"}, "Choose from: cells, diagonal, paper"),
        (DATA, {"rule": "oak"}, "rule must be 'vote' or 'bayes', not 'oak'"),
        (DATA, {"seed": -1}, "seed is a whole number"),
        (DATA, {"method": "cells", "ferns": 3}, "no option 'ferns'.*set the method to paper"),
        (DATA, {"method": "cells", "table_kb": 1}, "smallest tables for 3 classes take 2 kB"),
        (DATA, {"method": "cells", "margin": np.nan}, "margin must be a finite number"),
        (Dataset.from_arrays(IMAGES[:, :3], LABELS), {"method": "diagonal"}, "spans 4×4"),
        (Dataset.from_arrays(IMAGES[:, :1, :3], LABELS), {}, "too small"),
        (DATA.select(["1"]), {}, "two classes"),
        (DATA.select(count=250), {}, "no image is of class 2"),
    ],
)
def test_impossible_training_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        Model.train(data, **{"method": "paper"} | options)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("pairs", lambda pairs: pairs + 64, "outside the sensor"),
        ("pairs", lambda pairs: pairs // 64, "with itself"),
        ("pairs", lambda pairs: pairs[0], "damaged"),
        ("outputs", lambda outputs: outputs + 3, "unknown class"),
        ("outputs", lambda outputs: outputs[:, 1:], "shape"),
        ("irispipe_grove", lambda text: str(text).replace('n":1', 'n":2'), "version 2"),
        ("irispipe_grove", lambda text: str(text)[:-5], "damaged"),
    ],
)
def test_a_damaged_model_is_refused(name, change, message):
    Model.train(DATA, "paper", ferns=4).save("model.npz")
    with np.load("model.npz") as archive:
        arrays = dict(archive)
    np.savez("model.npz", **arrays | {name: change(arrays[name])})
    with pytest.raises(InputError, match=f"model.npz: .*{message}"):
        Model.load("model.npz")


def test_classes_match_by_name_or_by_a_number_that_both_were_given():
    cifar = [Category(0, ["airplane", "0"]), Category(7, ["horse", "7"])]
    text = [Category(0, ["horse"]), Category(1, ["zebra"])]
    numbers = [Category(1, ["1"]), Category(7, ["7"])]
    assert match_classes(cifar, text) == {0: 7}
    assert match_classes(cifar, numbers) == match_classes(numbers, cifar) == {7: 7}
    for known, shown in ((text, numbers), (cifar, [Category(0, ["disk", "0"])])):
        with pytest.raises(InputError, match="the model knows the classes"):
            match_classes(known, shown)
