"""MNIST digits through camera → arbiter → binner → IVM → emitter → voter.

The default model is trained on what IVM sees of the first 8,000 digits of MNIST's test set, and
tested on the other 2,000. Latency is over 100 digits in real time, with IVM in its own process:
from when the packet that closes a digit's last 25 ms window is due, to its row being written. The
wait for the window to fill is stream time, and comes on top.

    python -m tests.benchmarks.iris_digits [FOLDER_TO_KEEP [record] [train] [test] [latency]]
"""

import sys
import tempfile
from pathlib import Path

from irispipe import Graph
from irispipe_nodes.grove.model import Model
from irispipe_nodes.iris.sources import load_dataset
from tests.benchmarks.harness import Scorecard, data_folder

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"


def deployment(name, mnist, **camera):
    graph = Graph.load(DEPLOYMENTS / f"{name}.toml")
    for key, value in {"data": mnist, **camera}.items():
        graph.set(f"camera.{key}", value)
    return graph


def main(folder, *steps):
    folder, mnist, card = Path(folder).absolute(), data_folder() / "mnist", Scorecard()
    steps = steps or ("record", "train", "test", "latency")

    def classify(name, **camera):
        graph = deployment("digits", mnist, **camera).set("voter.model", folder / "digits.grove")
        return graph.run(out=folder / name, overwrite=True).summary

    if "record" in steps:
        summary = deployment("digits-record", mnist).run(out=folder, overwrite=True).summary
        card.row("Recording 8,000 digits", summary["wall_s"], " s")
    if "train" in steps:
        Model.train(load_dataset(folder / "digits.npz")).save(folder / "digits.grove")
    if "test" in steps:
        scores = classify("test", speed="max")["nodes"]["scorer"]["results"]
        card.row("Accuracy on unseen digits", scores["accuracy"], at_least=0.8)
        card.row("Verdicts", scores["frames"] - scores["incomplete"], at_least=2000, at_most=2000)
        card.row("Pixels read", 100 * scores["pixels_read"], "%")
    if "latency" in steps:
        paths = classify("latency", count=100)["paths"]
        (latency,) = (path["latency_us"] for path in paths if path["to"] == "verdicts")
        for name in ("p50", "p99"):
            card.row(f"Event to verdict in real time, {name}", latency[name] / 1000, " ms")
    card.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:] or [scratch])
