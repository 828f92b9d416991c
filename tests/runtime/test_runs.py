"""Whole runs, with real threads, processes and sockets."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
import pytest
import trio

from irispipe import Graph, InputError, Node, RunFailed, Source
from tests.kit import (
    BlockingLogged,
    Clock,
    Judge,
    Keep,
    Logged,
    LoggedClock,
    Numbers,
    Steered,
    Tick,
    counts,
    logged,
)


class Collector(Source):
    def generate(self):
        self.results["collects"] = gc.isenabled()
        yield None


def test_a_worker_collects_garbage_again_once_it_has_started():
    graph = Graph().add("first", Collector).add("second", Collector, process="worker")
    assert graph.run().summary["nodes"]["second"]["results"]["collects"]


def test_fan_out_and_fan_in_lose_nothing(processes):
    graph = Graph().add("source", "load.source", count=3000, size_bytes=100)
    graph.add("delay", "load.delay", input={"from": "source", "capacity": 3}, service="10us")
    graph.add("sink", "load.sink", input=["delay", {"from": "source", "capacity": 1}])
    earlier = set(psutil.Process().children())  # Dask's tests leave Python's resource tracker.
    result = graph.run(processes=processes)
    summary = json.loads((result.out / "summary.json").read_text())
    assert summary == result.summary
    assert [counts(edge) for edge in summary["edges"]] == [(3000, 3000, 0, 0)] * 3
    assert all(1 <= edge["max_depth"] <= edge["capacity"] for edge in summary["edges"])
    assert summary["nodes"]["sink"]["results"] == {"packets": 6000, "bytes": 600_000, "gaps": 0}
    assert [(p["from"], p["to"], p["packets"]) for p in summary["paths"]] == [
        ("source", "sink", 6000)
    ]
    pids = {node["pid"] for node in summary["nodes"].values()}
    assert pids == {os.getpid()} if processes == "one" else len(pids - {os.getpid()}) == 3
    assert set(psutil.Process().children()) <= earlier


def test_kept_arrays_never_change_or_stall_the_edge(processes):
    """Twice as much is kept as shared memory holds, and the sender reuses its buffer."""
    graph = Graph().add("source", Clock, count=300, words=62_500)
    graph.add("keep", Keep, input={"from": "source", "capacity_bytes": "1MB"})
    summary = graph.run(processes=processes).summary
    assert summary["nodes"]["keep"]["results"] == {"intact": 300}
    assert summary["edges"][0]["max_depth"] <= 2


def test_a_packet_larger_than_its_edge_gets_through():
    graph = Graph().add("source", Clock, count=3, words=10**6, process="far")
    graph.add("keep", Keep, input={"from": "source", "capacity_bytes": 100})
    assert graph.run().summary["nodes"]["keep"]["results"] == {"intact": 3}


@pytest.mark.parametrize("policy", ["drop-oldest", "drop-newest"])
def test_dropped_packets_are_counted_and_announced(policy, processes):
    graph = Graph().add("source", Clock, count=2000)
    edge = {"from": "source", "capacity": 2, "when_full": policy}
    graph.add("slow", BlockingLogged, input=edge, sleep_s=0.02)
    (edge,) = graph.run(processes=processes).summary["edges"]
    seen = logged("slow")
    ticks = [n for n in seen if n != "gap"]
    assert counts(edge) == (2000, len(ticks), 2000 - len(ticks), 0)
    assert "gap" in seen
    assert all(b == a + 1 for a, b in pairwise(seen) if "gap" not in (a, b))
    assert ticks[-2:] == [1998, 1999] if policy == "drop-oldest" else ticks[:3] == [0, 1, 2]


def test_merging_loses_no_data(processes):
    graph = Graph().feed("source", [Numbers([n, -n]) for n in range(500)])
    edge = {"from": "source", "capacity": 1, "when_full": "merge"}
    graph.add("slow", "load.delay", input=edge, service="20ms").collect("slow")
    result = graph.run(processes=processes)
    values = np.concatenate([payload.values for payload in result.outputs["slow"]])
    assert values.tolist() == [value for n in range(500) for value in (n, -n)]
    edge = result.summary["edges"][0]
    assert counts(edge) == (500, 500, 0, 0)
    assert 0 < edge["merged"] == 500 - len(result.outputs["slow"])


def test_feedback_lands_on_the_same_packet_in_every_placement(processes):
    graph = Graph().add("source", Steered, count=200, input={"from": "judge", "delay": "3ms"})
    result = graph.add("judge", Judge, input="source").collect("source").run(processes=processes)
    assert [t.data[0] for t in result.outputs["source"]] == [max(n - 3, -1) for n in range(200)]


def test_duration_ends_an_endless_source_in_good_order():
    graph = Graph().add("source", "load.source").add("sink", "load.sink", input="source")
    summary = graph.run(duration="100ms").summary
    assert summary["status"] == "ok"
    assert 0 < summary["edges"][0]["sent"] == summary["nodes"]["sink"]["results"]["packets"]


def test_duration_wakes_a_source_that_waits_for_a_distant_packet():
    graph = Graph().add("source", "load.source", rate_hz=0.001).collect("source")
    assert len(graph.run(duration="200ms").outputs["source"]) == 1


def test_all_hooks_of_a_blocking_node_share_one_thread():
    threads = []

    class Blocks(Node):
        inputs = {"in": Tick}
        blocking = True

        def note(self, *_):
            threads.append(threading.current_thread().name)

        start = on_packet = on_progress = on_end = close = note

    Graph().add("source", Clock, count=3).add("blocks", Blocks, input="source").run()
    assert len(threads) >= 7
    assert set(threads) == {"irispipe blocks"}


def test_a_node_closes_once_the_others_have_ended_unless_they_have_a_further_source():
    calls, closed = [], threading.Event()

    class Relay(Node):
        inputs = outputs = {"ticks": Tick}

        def on_packet(self, packet):
            yield packet.payload

        def on_end(self):
            calls.append("end")

        def close(self):
            calls.append("close")
            closed.set()

    def until_closed():
        yield Tick(0)
        assert closed.wait(30)

    graph = Graph().add("source", Clock, count=3).add("first", Relay, input="source")
    graph.add("second", Relay, input="first").add("third", Relay, input="second")
    graph.feed("other", until_closed()).collect("other").run()
    assert calls == ["end"] * 3 + ["close"] * 3


def test_a_graph_runs_again_and_leaves_nothing_open():
    graph = Graph().feed("source", [Tick(n) for n in range(5)])
    graph.add("judge", Judge, input="source", process="far").collect("judge")
    first = graph.run()
    gc.collect()
    open_files = psutil.Process().num_fds()
    second = graph.run()
    assert [[v.n for v in r.outputs["judge"]] for r in (first, second)] == [[0, 1, 2, 3, 4]] * 2
    assert first.out != second.out
    gc.collect()
    assert psutil.Process().num_fds() <= open_files


async def test_a_graph_can_be_awaited_and_cancelled():
    got = trio.Event()
    token = trio.lowlevel.current_trio_token()
    graph = Graph().add("source", Clock, speed=1).add("log", Logged, input="source")
    graph.callback("tell", lambda packet: token.run_sync_soon(got.set), input="log")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: graph.run_async(out="out"))
        await got.wait()
        nursery.cancel_scope.cancel()
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["status"] == "interrupted"
    assert summary["nodes"]["log"]["results"] == {"closed": True}
    result = await Graph().add("source", Clock, count=2).collect("source").run_async()
    assert [tick.n for tick in result.outputs["source"]] == [0, 1]


def test_results_are_replaced_only_when_asked():
    graph = Graph().add("source", Clock, count=2).add("log", Logged, input="source")
    graph.run(out="out")
    graph.set("source.count", 3)
    with pytest.raises(InputError, match="earlier run"):
        graph.run(out="out")
    Path("out/summary.json").unlink()
    Path("out/timeline.json").unlink()
    with pytest.raises(RunFailed, match=r"log\.txt exists"):
        graph.run(out="out")
    assert Path("out/log.txt").read_text() == "0\n1\n"
    graph.run(out="out", overwrite=True)
    assert Path("out/log.txt").read_text() == "0\n1\n2\n"


def test_a_run_without_packets_names_no_bottleneck():
    summary = Graph().add("source", Clock, count=0).collect("source").run().summary
    assert "no packet was sent" in summary["bottleneck"]["sentence"]


OWN_NODE = """
from irispipe import Node
from own_types import Word

class Shout(Node):
    inputs = {"in": Word}
    outputs = {"out": Word}
    suffix: str = "!"

    def on_packet(self, packet):
        yield Word(packet.payload.text + self.suffix + EXTRA)
"""


def test_a_node_in_a_local_file_runs_anywhere_and_is_read_again_after_an_edit(monkeypatch):
    Path("own_types.py").write_text(
        "import irispipe\nclass Word(irispipe.Payload):\n    text: str\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    from own_types import Word

    graph = Graph().feed("words", Word("é")).add("shout", "own_node.py:Shout", input="words")
    graph.collect("shout")
    for extra, processes in (("a", "one"), ("b", "one"), ("c", "each")):
        Path("own_node.py").write_text(f"EXTRA = {extra!r}{OWN_NODE}")
        assert graph.run(processes=processes).outputs["shout"][0].text == f"é!{extra}"


SCRIPT = """
from irispipe import Graph, Node, Payload

class Count(Node):
    inputs = {"in": Payload}
    def on_packet(self, packet):
        self.results["n"] = packet.seq + 1

if GUARD:
    graph = Graph().add("source", "load.source", count=7).add("count", Count, input="source")
    print(graph.run(processes="each").summary["nodes"]["count"]["results"])
"""


@pytest.mark.parametrize(
    ("guard", "expected"),
    [("__name__ == '__main__'", "{'n': 7}"), ("True", 'under `if __name__ == "__main__":`')],
)
def test_a_class_in_the_running_script_moves_if_the_script_is_guarded(guard, expected):
    Path("script.py").write_text(SCRIPT.replace("GUARD", guard))
    ran = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60)
    assert expected in ran.stdout + ran.stderr


@pytest.mark.parametrize("clock", ["real", "virtual"])
def test_two_nodes_never_write_one_file(clock):
    graph = Graph().add("source", LoggedClock, count=3)
    for name in "ab":
        graph.add(name, "sink.csv", input="source", path="same.csv")
    with pytest.raises(RunFailed, match=r"both write .*same\.csv"):
        graph.run(overwrite=True, clock=clock)
    assert not logged("source")


def test_a_large_packet_behind_small_ones_gets_its_credit():
    sizes = [1, 1, 2000, 1, 2000, 2000, 1] * 20
    graph = Graph().feed("source", [Numbers(np.zeros(size, int)) for size in sizes])
    graph.add(
        "sink", "load.sink", input={"from": "source", "capacity_bytes": 16_000}, process="far"
    )
    assert counts(graph.run().summary["edges"][0]) == (140, 140, 0, 0)


@pytest.mark.parametrize("clock", ["real", "virtual"])
def test_a_node_keeps_its_context_variables_to_itself(clock):
    class Careful(Node):
        inputs = outputs = {"in": Tick}
        over: str

        def start(self):
            np.seterr(over=self.over)

        def on_packet(self, packet):
            assert np.geterr()["over"] == self.over
            with np.errstate(under="raise"):
                yield packet.payload

    before, graph = np.geterr(), Graph().add("source", Clock, count=300)
    graph.add("a", Careful, input={"from": "source", "capacity": 1}, over="raise")
    graph.add("b", Careful, input={"from": "a", "capacity": 1}, over="ignore")
    assert len(graph.collect("b").run(clock=clock).outputs["b"]) == 300
    assert np.geterr() == before


def test_what_quick_steps_sent_leaves_while_a_later_one_waits():
    arrived = threading.Event()

    class Burst(Source):
        outputs = {"out": Tick}
        blocking = True

        def generate(self):
            threads = set()
            for n in range(2000):
                threads.add(threading.get_ident())
                yield Tick(n)
                if n % 500 == 499:
                    assert arrived.wait(60)
                    arrived.clear()
            self.results["threads"] = len(threads)

    seen = []

    def note(packet):
        seen.append(packet.payload.n)
        if packet.payload.n % 500 == 499:
            arrived.set()

    summary = Graph().add("burst", Burst).callback("note", note, input="burst").run().summary
    assert (seen, summary["nodes"]["burst"]["results"]) == (list(range(2000)), {"threads": 1})


@pytest.mark.parametrize("pause_s", [0, 0.01])
def test_a_blocking_node_may_fail_after_many_quick_steps(pause_s):
    def note(packet):
        if packet.payload.n == 300:
            time.sleep(pause_s)
            raise ValueError("no good")

    with pytest.raises(RunFailed, match="no good") as caught:
        Graph().add("source", Clock).callback("note", note, input="source").run()
    assert caught.value.result.summary["edges"][0]["delivered"] == 301
