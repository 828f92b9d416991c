"""Throughput of emitter → arbiter → voter, against the same kernels called in a loop."""

import tempfile
from pathlib import Path

import numpy as np

from irispipe import Graph
from irispipe_nodes.aer.bus import Bus
from irispipe_nodes.grove.model import Model
from irispipe_nodes.grove.stream import FrameReader
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.iris.sources import load_dataset
from tests.benchmarks.harness import Scorecard, data_folder, race


def measure(source, folder, **options):
    """Return the data, and the best seconds of the bare loop and of each placement."""
    data = load_dataset(source)
    model = Model.train(data, **options)
    model.save(folder / "model")
    step = max(1, 65_536 // data.images[0].size)

    def loop():
        sensor, bus, reader = Sensor(data.white), Bus(20e6), FrameReader(model)
        for first in range(0, len(data.images), step):
            firings = sensor.expose(
                data.images[first : first + step], first, first * sensor.exposure_ns
            )
            bus.carry(firings.t_ns)
            reader.read(firings)

    def pipeline(processes):
        graph = Graph("speed")
        graph.add("emitter", "iris.emitter", data=source)
        graph.add("arbiter", "aer.arbiter", input="emitter.firings")
        graph.add("voter", "grove.voter", input="arbiter", model=folder / "model")
        summary = graph.run(out=folder / "run", processes=processes, overwrite=True).summary
        assert summary["nodes"]["voter"]["results"]["frames"] == len(data.images)
        return summary["wall_s"]

    seconds = race({"loop": loop}, rounds=3)
    seconds["one"] = min(pipeline("one") for _ in range(3))
    seconds["each"] = min(pipeline("each") for _ in range(2))
    return data, seconds


def main():
    cifar, card = data_folder() / "cifar-10-batches-bin", Scorecard()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data, seconds = measure(cifar, folder)
        for name, target in (("one", 10_000), ("each", None)):
            rate = len(data.images) / seconds[name]
            card.row(f"32×32, 40×8, processes={name}", rate, " frames/s", at_least=target)

        # Mosaics of 16×16 photographs stand in for large frames.
        tiles = np.resize(data.images, (150, 16, 16, 32, 32))
        mosaics = tiles.transpose(0, 1, 3, 2, 4).reshape(-1, 512, 512)
        np.savez(folder / "large.npz", images=mosaics, labels=np.arange(150) % 2)
        data, seconds = measure(folder / "large.npz", folder, ferns=100, tests=10)
        for name, target in (("one", 100), ("each", None)):
            rate = data.images.size / seconds[name] / 1e6
            card.row(f"512×512, 100×10, processes={name}", rate, " M addresses/s", at_least=target)
        share = 100 * seconds["loop"] / seconds["one"]
        card.row("512×512, one process against a bare loop", share, "%", at_least=70)
    card.finish()


if __name__ == "__main__":
    main()
