"""Nodes that answer a packet from a later hook, as a thread pool or a batch does."""

import pytest

from irispipe import Emit, Gap, Graph, Node, RunFailed, Source
from tests.kit import MS, Clock, Tick
from tests.runtime.test_driver import Record, Simulation
from tests.runtime.test_virtual import total_us


class Batch(Node):
    inputs = {"in": Tick}
    outputs = {"out": Tick}
    holds: bool = True
    copies: int = 1

    def start(self):
        self.batch = []

    def on_packet(self, packet):
        self.batch.append(packet.hold() if self.holds else packet)
        if len(self.batch) == 4:
            yield from self.on_end()

    def on_end(self):
        self.cycles += MS * bool(self.batch)
        for packet in self.batch:
            yield from [Emit(packet.payload, cause=packet)] * self.copies
        self.batch = []


def batched(source=Clock, sink=Record, **keys):
    graph = Graph().add("source", source, count=8, step_ns=10 * MS, speed=1)
    graph.add("batch", Batch, input="source", **keys)
    return graph.add("sink", sink, input="batch", deadline="15ms")


@pytest.mark.parametrize("holds", [True, False])
def test_latency_counts_from_the_cause(holds):
    (path,) = Simulation(batched(sink="load.sink", holds=holds)).run()["paths"]
    assert (path["latency_us"]["mean"], path["latency_us"]["max"]) == (16_000, 31_000)
    assert (path["packets"], path["deadline_misses"]) == (8, 4)
    assert total_us(path["hops"]) == 16_000
    assert (path["hops"][1]["queueing_us"], path["hops"][1]["compute_us"]) == (15_000, 1000)


def test_the_cause_crosses_processes_with_its_time_and_origin(processes):
    graph = batched(sink="load.sink").set("sink.deadline", "9ms")
    (path,) = graph.run(processes=processes).summary["paths"]
    assert path["deadline_misses"] >= 6  # All but the last of each batch wait for 10 ms or more.
    assert total_us(path["hops"]) == pytest.approx(path["latency_us"]["mean"], abs=0.01)


@pytest.mark.parametrize("copies", [1, 2])
def test_progress_never_overtakes_a_held_packet(copies):
    simulation = Simulation(batched(copies=copies))
    assert simulation.run()["nodes"]["batch"]["warnings"] == []
    progress_ns = -1
    for kind, value in simulation.nodes["sink"].seen[:-1]:
        if kind == "progress":
            progress_ns = value
        else:
            assert value * 10 * MS >= progress_ns
    assert progress_ns == 70 * MS
    assert [packet.t_ns for packet in simulation.nodes["sink"].packets[::copies]] == [
        n * 10 * MS for n in range(8)
    ]


def test_forgetting_to_hold_is_pointed_out():
    (warning,) = Simulation(batched(holds=False)).run()["nodes"]["batch"]["warnings"]
    assert "packet.hold()" in warning


def test_a_gap_keeps_its_place_among_held_packets():
    class Drops(Clock):
        def generate(self):
            return [Tick(0), Tick(1), Gap(), Tick(3), Tick(4)]

    simulation = Simulation(batched(Drops))
    simulation.run()
    assert simulation.nodes["sink"].seen[:-1] == [
        ("a", 0),
        ("a", 1),
        ("gap", "a"),
        ("a", 3),
        ("a", 4),
    ]


def test_a_last_nodes_path_ends_when_it_releases_the_packet():
    class Writes(Batch):
        def on_end(self):
            while self.batch:
                self.batch.pop().release()
            yield

    graph = Graph().add("source", Clock, count=8, step_ns=10 * MS, speed=1)
    (path,) = Simulation(graph.add("sink", Writes, input="source")).run()["paths"]
    assert (path["packets"], path["latency_us"]["mean"]) == (8, 15_000)


def test_packets_that_never_got_a_result_are_counted():
    summary = Simulation(batched(copies=0)).run()
    assert summary["nodes"]["batch"]["warnings"] == [
        "It ended with 8 held packets that had no result."
    ]


def test_only_a_source_sets_an_origin():
    class SetsOrigin(Batch):
        def on_packet(self, packet):
            yield Emit(packet.payload, origin_ns=packet.origin_ns)

    graph = Graph().add("source", Clock, count=1).add("node", SetsOrigin, input="source")
    with pytest.raises(RunFailed, match=r"Emit\(payload, cause=packet\)"):
        graph.run(clock="virtual")


@pytest.mark.parametrize("speed", ["max", 1])
def test_any_source_can_set_the_origin(speed):
    class Old(Source):
        outputs = {"out": Tick}

        def generate(self):
            yield Emit(Tick(0), t_ns=0, origin_ns=10**9 - 7 * MS)

    graph = Graph().add("source", Old, speed=speed).add("sink", "load.sink", input="source")
    assert graph.run(clock="virtual").summary["paths"][0]["latency_us"]["max"] == 7000
