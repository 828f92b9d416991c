"""The paper's 40×8 Grove on CIFAR-10's test images, streamed, over five seeds."""

import tempfile
from pathlib import Path

import numpy as np

from irispipe import Graph
from irispipe_nodes.grove.model import Model
from irispipe_nodes.grove.verdicts import Scores
from irispipe_nodes.iris.sources import load_dataset
from tests.benchmarks.harness import Scorecard, data_folder
from tests.nodes.grove import reference

TASKS = {"10 classes": (list(range(10)), 0.25, 0.015), "Horse against ship": ([7, 8], 0.76, 0.02)}


def stream_task(cifar, classes, folder, seeds=range(5)):
    """Return, by seed, accuracy, pixels read, and verdicts that differ from direct evaluation."""
    training = load_dataset(cifar, "train").select([str(number) for number in classes])
    gray, truth = reference.read_cifar(cifar / "test_batch.bin")
    gray, truth = gray[np.isin(truth, classes)], truth[np.isin(truth, classes)]
    rows = []
    for seed in seeds:
        Model.train(training, "paper", seed).save(folder / "model")
        graph = Graph("accuracy")
        graph.add("emitter", "iris.emitter", data=cifar, classes=classes)
        graph.add("arbiter", "aer.arbiter", input="emitter.firings")
        graph.add("voter", "grove.voter", input="arbiter", model=folder / "model")
        graph.add("scorer", "grove.scorer", input=["voter", "emitter.labels"])
        graph.collect("scorer")
        result = graph.run(out=folder / "run", overwrite=True)
        streamed = Scores.merge(result.outputs["scorer"]).label
        figures = result.summary["nodes"]["scorer"]["results"]
        assert figures["accuracy"] == np.mean(streamed == truth)
        with np.load(folder / "model") as model:
            direct = np.take(classes, reference.classify(gray, model["pairs"], model["outputs"]))
        rows.append((figures["accuracy"], figures["pixels_read"], np.sum(streamed != direct)))
    return np.transpose(rows)


def main():
    cifar, card = data_folder() / "cifar-10-batches-bin", Scorecard()
    for task, (classes, target, margin) in TASKS.items():
        with tempfile.TemporaryDirectory() as scratch:
            accuracy, read, differing = stream_task(cifar, classes, Path(scratch))
        limits = {"at_least": target - margin, "at_most": target + margin}
        detail = f"sd {accuracy.std(ddof=1):.3f}"
        card.row(f"{task}: accuracy", accuracy.mean(), **limits, detail=detail)
        card.row(f"{task}: pixels read", 100 * read.mean(), "%")
        card.row(f"{task}: verdicts unlike direct evaluation", differing.sum(), at_most=0)
    card.finish()


if __name__ == "__main__":
    main()
