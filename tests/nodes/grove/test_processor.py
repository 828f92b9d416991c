from pathlib import Path

import numpy as np
import pytest

from irispipe import Graph, Service
from irispipe_nodes.datasets.loading import SHAPES, load_dataset
from irispipe_nodes.grove.model import Model
from irispipe_nodes.grove.processor import VoterProcessor
from irispipe_nodes.grove.stream import FrameReader
from irispipe_nodes.grove.verdicts import Verdicts
from irispipe_nodes.iris.sensor import Sensor

DEPLOYMENT = Path(__file__).parents[3] / "deployments/iris-reset.toml"
COUNT = 8


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("cpu"), load_dataset(SHAPES, "train").select(count=200)
    Model.train(data, "paper").save(folder / "paper")
    Model.train(data, "cells", epochs=1).save(folder / "cells")
    return folder


def run(model, service, reset=True, clock="virtual"):
    graph = Graph.load(DEPLOYMENT).set("voter.model", model).set("emitter.count", COUNT)
    graph.set("emitter.input", {"from": "voter", "delay": "200us"} if reset else [])
    if service:
        graph.set("voter.service", service)
    nodes = graph.run(clock=clock).summary["nodes"]
    return {name: node["results"] for name, node in nodes.items()}


@pytest.mark.parametrize("method", ["paper", "cells"])
@pytest.mark.parametrize("packet_size", [37, 10**6])
def test_verdicts_come_when_a_processor_taking_one_address_at_a_time_gets_there(
    models, method, packet_size
):
    model, data, epoch_ns = Model.load(models / method), load_dataset(SHAPES), 18 * 10**17
    firings = Sensor(data.white, 10**6).expose(data.images[:4], 0, epoch_ns)
    instant = FrameReader(model).read(firings)
    free_ns, wanted, cycles = 0, [], model.classifier.cycles
    for row, t_ns in enumerate(firings.t_ns.tolist()):
        frame, before = divmod(row, 1024)
        needed = instant.addresses_read[frame]
        cost = cycles(before + 1) - cycles(before) if before < needed else 2
        free_ns = max(free_ns, t_ns) + 100 * int(cost) + 30
        wanted += [free_ns] * int(before + 1 == needed)
    service = Service(clock="10MHz", per_event="30ns")
    reader = FrameReader(model, VoterProcessor(service, "voter", cycles))
    verdicts = Verdicts.merge(list(filter(None, map(reader.read, firings.split(packet_size)))))
    assert verdicts.t_ns.tolist() == wanted
    assert np.array_equal(verdicts.label, instant.label)


@pytest.mark.parametrize("reset", [True, False])
@pytest.mark.parametrize("clock_hz", [250_000, 25_000])  # At the second, frames are given up.
def test_no_rate_or_time_to_verdict_beats_the_processor(models, reset, clock_hz):
    figures = run(models / "paper", {"clock": f"{clock_hz}Hz"}, reset)
    frame_s = figures["voter"]["cycles"] / clock_hz / COUNT
    rates = [figures["timer"]["frames_per_s"]]
    rates += [rate for name, rate in figures["emitter"].items() if "frames_per_s" in name]
    assert len(rates) == (4 if reset else 1)
    assert rates == pytest.approx([1 / frame_s] * len(rates), rel=0.05)
    assert figures["timer"]["to_verdict_mean_ns"] > 0.9e9 * frame_s


def test_a_cost_per_packet_delays_the_verdict(models):
    free, slow = (run(models / "paper", it, reset=False)["timer"] for it in (None, "3ms"))
    assert free["frames_per_s"] == 100
    assert slow["to_verdict_max_ns"] > 3e6 > free["to_verdict_max_ns"]


def test_service_is_ignored_on_the_real_clock(models):
    real = run(models / "paper", {"clock": "250kHz"}, clock="real")
    assert real == run(models / "paper", None)
    assert real["timer"]["frames_per_s"] == real["emitter"]["frames_per_s"] > 1000
