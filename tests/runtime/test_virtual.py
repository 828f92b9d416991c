"""Virtual time against queueing theory, and the figures that every run reports."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest

from irispipe import Graph, InputError, Interrupted, Node, RunFailed
from irispipe.measure.timeline import MOST_ROWS
from irispipe_nodes.dvs.events import Events
from tests.kit import Clock, Logged, Tick, counts, logged
from tests.runtime.test_driver import Every


def queue(count, load, service, **edge):
    graph = Graph().add(
        "source", "load.source", count=count, rate_hz=1000 * load, arrivals="poisson"
    )
    return graph.add("server", "load.delay", input={"from": "source", **edge}, service=service)


def virtual(graph, **options):
    return graph.run(clock="virtual", **options).summary


def test_waiting_time_matches_m_d_1():
    load = 0.5
    summary = virtual(queue(60_000, load, "1ms", capacity=1000))
    wait_us = 1000 * load / (2 * (1 - load))
    assert summary["edges"][0]["latency_us"]["mean"] == pytest.approx(wait_us, rel=0.03)
    assert summary["paths"][0]["hops"][1]["queueing_us"] == pytest.approx(wait_us, rel=0.03)


def test_loss_matches_m_m_1_k():
    load, places = 1.5, 2 + 2  # The edge's capacity, the packet in flight and the one in service.
    service = {"mean": "1ms", "distribution": "exponential"}
    (edge,) = virtual(queue(60_000, load, service, capacity=2, when_full="drop-newest"))["edges"]
    loss = (1 - load) * load**places / (1 - load ** (places + 1))
    assert edge["dropped"] / edge["sent"] == pytest.approx(loss, rel=0.03)


def test_a_run_is_exactly_repeatable_and_a_seed_changes_it():
    service = {"mean": "1ms", "distribution": "lognormal"}
    graph = queue(2000, 1.2, service, capacity=2, when_full="drop-oldest")
    for out in "ab":
        graph.run(clock="virtual", out=out, trace=True)
    for name in ("summary.json", "timeline.json", "trace.json"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    first = json.loads(Path("a/summary.json").read_text())
    assert virtual(graph.set("server.service.seed", 1))["edges"] != first["edges"]


@pytest.mark.parametrize(
    ("service", "busy_s"),
    [
        (None, 0),
        ("2ms", 0.2),
        ({"per_event": "0.5ns"}, 100 * 33 * 0.5e-9),
        ({"mean": "1us", "cycles": 480, "cycles_per_event": 48, "clock": "48MHz"}, 100 * 44e-6),
    ],
)
def test_a_service_time_is_the_sum_of_its_parts(service, busy_s):
    events = Events(*np.zeros((4, 3300), int), 1, 1)
    graph = Graph().feed("camera", events.split(33))
    summary = virtual(graph.add("sink", "load.sink", input="camera", service=service))
    assert summary["wall_s"] == summary["nodes"]["sink"]["busy_s"] == pytest.approx(busy_s)


def total_us(hops):
    return sum(hop[part] for hop in hops for part in ("queueing_us", "transit_us", "compute_us"))


def test_hops_add_up_through_a_window_and_both_sides_of_a_diamond():
    graph = Graph().add("source", Clock, count=300, step_ns=10**7, speed=1)
    graph.add("slow", "load.delay", input="source", service="5ms")
    graph.add("every", Every, input="slow", service="1ms")
    graph.add("end", "load.sink", input="every", service="2ms", deadline="7ms")
    graph.add("join", "load.sink", input=["source", "slow"], deadline="1ms")
    paths = {path["to"]: path for path in virtual(graph)["paths"]}
    compute = {hop["to"]: hop["compute_us"] for hop in paths["end"]["hops"]}
    assert compute == {"source": 0, "slow": 5000, "every": 1000, "end": 2000}
    assert [path["deadline_misses"] for path in (paths["end"], paths["join"])] == [299, 300]
    for path, mean_us in ((paths["end"], 8000), (paths["join"], 2500)):
        assert total_us(path["hops"]) == path["latency_us"]["mean"] == mean_us


def test_the_split_at_a_percentile_shows_where_the_slow_packets_waited():
    (path,) = virtual(queue(5000, 0.4, "1ms"))["paths"]
    split = path["hops_by_percentile"]
    assert split["p50"][1]["queueing_us"] < 100 < 2000 < split["p99"][1]["queueing_us"]
    assert total_us(split["p99"]) == pytest.approx(path["latency_us"]["p99"], rel=0.13)


def test_hops_add_up_on_the_real_clock(processes):
    graph = Graph().add("source", Clock, count=50, speed=1).add("every", Every, input="source")
    (path,) = (
        graph.add("sink", "load.sink", input="every").run(processes=processes).summary["paths"]
    )
    assert total_us(path["hops"]) == pytest.approx(path["latency_us"]["mean"], abs=0.01)
    assert (sum(hop["transit_us"] for hop in path["hops"]) > 0) == (processes == "each")


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"source.service": "2ms"}, "source", "the source 'source'"),
        ({"source.service": "2ms", "source.rate_hz": None}, "source", "the source 'source'"),
        ({"middle.service": "2ms"}, "node", "the node 'middle': it worked for 100%"),
        ({"sink.service": "2ms"}, "node", "the sink 'sink'"),
        ({"sink.service": "2ms", "sink.input.when_full": "drop-oldest"}, "node", "were dropped"),
        ({"middle.service": "700us"}, "none", "no bottleneck"),
    ],
)
def test_the_bottleneck_is_named(changes, kind, words):
    graph = Graph().add("source", "load.source", count=1000, rate_hz=1000)
    graph.add("middle", "load.delay", input="source", service="100us")
    graph.add("sink", "load.sink", input="middle")
    for key, value in changes.items():
        graph.set(key, value)
    bottleneck = virtual(graph)["bottleneck"]
    assert bottleneck["kind"] == kind
    assert words in bottleneck["sentence"]


def test_every_row_of_the_timeline_counts_the_packets_before_it():
    step_ns = 19_970_000  # The sixth packet comes just before the rows are first thinned out.
    graph = Graph().add("source", Clock, count=50, step_ns=step_ns, speed=1)
    out = graph.add("sink", "load.sink", input="source").run(clock="virtual").out
    timeline = json.loads((out / "timeline.json").read_text())
    expected = [round(t_s * 1e9) // step_ns + 1 for t_s in timeline["t_s"]]
    assert timeline["edges"][0]["delivered"] == timeline["paths"][0]["packets"] == expected


def test_the_timeline_stays_bounded_and_ends_on_the_totals():
    graph = queue(None, 0.002, "100ms")
    result = graph.run(clock="virtual", duration="600s")
    timeline = json.loads((result.out / "timeline.json").read_text())
    assert MOST_ROWS / 2 <= len(timeline["t_s"]) <= MOST_ROWS
    assert timeline["t_s"][-1] == pytest.approx(600, abs=1)
    assert timeline["edges"][0]["delivered"][-1] == result.summary["edges"][0]["sent"] > 1000
    assert timeline["nodes"]["server"]["busy_s"][-1] == result.summary["nodes"]["server"]["busy_s"]


def test_a_trace_follows_each_packet_from_slice_to_slice(processes):
    graph = queue(20, 1, "100us").add("sink", "load.sink", input="server")
    out = graph.run(processes=processes, trace=True).out
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    slices = {(e["pid"], e["tid"], e["ts"]) for e in events if e["ph"] == "X"}
    starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    assert (len(starts), starts.keys()) == (40, ends.keys())
    for key, start in starts.items():
        assert {(e["pid"], e["tid"], e["ts"]) for e in (start, ends[key])} <= slices
        assert start["ts"] <= ends[key]["ts"]
        assert (start["pid"] == ends[key]["pid"]) == (processes == "one")
    assert not list(out.glob("*.partial"))


def test_a_failure_in_virtual_time_is_named_and_the_others_close():
    graph = Graph().add("source", Clock).add("bad", Logged, input="source", fault="raise", at=5)
    with pytest.raises(RunFailed, match="node 'bad' raised") as caught:
        virtual(graph.add("sink", Logged, input="bad"))
    assert caught.value.result.summary["nodes"]["sink"]["files"] == ["sink.partial.txt"]


def test_ctrl_c_drains_a_virtual_run():
    class Interrupts(Node):
        inputs = {"in": Tick}

        def on_packet(self, packet):
            if packet.seq == 100:
                signal.raise_signal(signal.SIGINT)

    graph = Graph().add("source", Clock).add("ctrl-c", Interrupts, input="source")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(Interrupted) as caught:
        virtual(graph.add("sink", Logged, input="source", service="1ms"))
    signal.signal(signal.SIGINT, before)
    arrived = len(logged("sink"))
    assert {counts(e) for e in caught.value.result.summary["edges"]} == {(arrived, arrived, 0, 0)}


def test_a_live_feed_is_refused():
    with pytest.raises(InputError, match="live feed can't run in virtual time"):
        virtual(Graph().add("door", "zmq.source", port=1, payload="Blob"))
