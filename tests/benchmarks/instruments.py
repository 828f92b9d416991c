"""Checks the measurements on the real clock: planted delays, the bottleneck, and their own cost.

The cost is the median of 40 rounds, each of four runs: with metrics, twice without, and with again.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

from irispipe import Graph, Node, SameAs
from irispipe.launch.monitor import RunMonitor
from irispipe.measure.histogram import EdgeTimes
from irispipe.measure.paths import PathTimes
from irispipe.runtime.driver import Driver
from tests.benchmarks.harness import Scorecard, data_folder
from tests.kit import Clock, Tick
from tests.runtime.test_driver import Every


class Spin(Node):
    """Uses the event loop's own CPU for a set time."""

    inputs = {"in": Tick}
    outputs = {"out": SameAs("in")}
    ms: float = 0

    def on_packet(self, packet):
        until = time.thread_time() + self.ms / 1000
        while time.thread_time() < until:
            pass
        yield packet.payload


class Stalls(Clock):
    stall_ms: float = 0
    every: int = 1

    def generate(self):
        for item in super().generate():
            if item.payload.n % self.every == self.every - 1:
                time.sleep(self.stall_ms / 1000)
            yield item


def run(graph, **options):
    with tempfile.TemporaryDirectory() as folder:
        return graph.run(out=folder, **options).summary


def planted(card):
    delays = {"load.delay": {"service": "5ms"}, Spin: {"ms": 5}}
    for processes in ("one", "each"):
        for node_type, keys in delays.items():
            graph = Graph().add("source", Clock, count=80, step_ns=10**7, speed=1)
            graph.add("before", Spin, input="source").add("slow", node_type, input="before", **keys)
            graph.add("window", Every, input="slow").add("sink", "load.sink", input="window")
            (path,) = run(graph, processes=processes)["paths"]
            parts = {hop["to"]: hop["compute_us"] for hop in path["hops"]}
            how = f"{'blocking' if node_type == 'load.delay' else 'on the loop'}, {processes}"
            detail = f"the whole path takes {path['latency_us']['mean'] / 1000:.2f} ms"
            limits = {"at_least": 4.5, "at_most": 5.5, "detail": detail}
            card.row(f"A planted 5 ms ({how})", parts["slow"] / 1000, " ms", **limits)
    graph = Graph().add("source", Stalls, count=200, speed=1, stall_ms=50, every=150)
    (path,) = run(graph.add("sink", "load.sink", input="source"), processes="each")["paths"]
    card.row("A source stalled for 50 ms", path["latency_us"]["max"] / 1000, " ms", at_least=49)


@contextlib.contextmanager
def busy_neighbours():
    spin = "import time\nend = time.time() + 30\nwhile time.time() < end: pass"
    hogs = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(3 * os.cpu_count())]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def bottlenecks(card):
    cases = {
        "a slow source": ({"source.stall_ms": 3}, ("source", "source")),
        "a slow middle node": ({"middle.ms": 3}, ("node", "middle")),
        "a slow sink": ({"sink.service": "3ms"}, ("node", "sink")),
        "none": ({}, ("none", None)),
        "a starved CPU": ({"middle.ms": 0.7}, ("cpu",)),
    }
    for name, (changes, expected) in cases.items():
        right, sentence = 0, ""
        for processes in ("one", "each"):
            graph = Graph().add("source", Stalls, count=300, speed=1)
            graph.add("middle", Spin, input="source", ms=0.1)
            graph.add("sink", "load.delay", input="middle", service="100us")
            for key, value in changes.items():
                graph.set(key, value)
            with busy_neighbours() if expected == ("cpu",) else contextlib.nullcontext():
                found = run(graph, processes=processes)["bottleneck"]
            right += (found["kind"], found["node"])[: len(expected)] == expected
            sentence = found["sentence"]
        card.row(f"Placements that name {name}", right, at_least=2, detail=sentence)


@contextlib.contextmanager
def metrics_off():
    """Take out the histograms, the trails and the timeline. There is no such option for users."""

    def nothing(*_):
        return ()

    with (
        mock.patch.object(EdgeTimes, "record", nothing),
        mock.patch.object(PathTimes, "record", nothing),
        mock.patch.object(Driver, "_extend_trail", nothing),
        mock.patch.object(RunMonitor, "sample", nothing),
    ):
        yield


def share_of_metrics(graph):
    on = run(graph)["wall_s"]
    with metrics_off():
        off = run(graph)["wall_s"] + run(graph)["wall_s"]
    return 1 - off / (on + run(graph)["wall_s"])


def cost(card):
    clip = data_folder() / "rotation/disk"
    ivm = Graph().add("camera", "dvs.file", path=clip / "events.txt")
    ivm.add("binner", "dvs.binner", input="camera")
    ivm.add("ivm", "ivm.worker", input="binner", calibration=clip / "calib.txt")
    iris = Graph().add(
        "emitter", "iris.emitter", data=data_folder() / "cifar-10-batches-bin/test_batch.bin"
    )
    iris.add("arbiter", "aer.arbiter", input="emitter")
    with tempfile.TemporaryDirectory() as folder:
        train = ["grove", "train", data_folder() / "cifar-10-batches-bin/data_batch_1.bin"]
        train += ["--method", "paper", "--out", f"{folder}/model"]
        subprocess.run([sys.executable, "-m", "irispipe", *train], check=True, capture_output=True)
        iris.add("voter", "grove.voter", input="arbiter", model=f"{folder}/model")
        for name, graph in (("recording → binner → IVM", ivm), ("emitter → arbiter → voter", iris)):
            shares = [100 * share_of_metrics(graph) for _ in range(40)]
            low, middle, high = statistics.quantiles(shares)
            spread = f"quartiles {low:.1f} and {high:.1f}%"
            card.row(f"Cost of metrics, {name}", middle, "%", at_most=5, detail=spread)


if __name__ == "__main__":
    card = Scorecard()
    for section in (planted, bottlenecks, cost):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section(card)
    card.finish()
