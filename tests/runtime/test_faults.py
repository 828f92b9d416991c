"""Nodes that raise, die or freeze; Ctrl-C; restarts. `tests/soak` times these, and repeats them."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from irispipe import Graph, Node, RunFailed, system
from irispipe.launch import supervisor
from tests.kit import (
    Clock,
    Command,
    Flaky,
    Keep,
    Logged,
    LoggedClock,
    Tick,
    counts,
    is_gone,
    kit,
    logged,
    pid_of,
    wait_until,
    write_deployment,
)


def failing(graph, **options):
    with pytest.raises(RunFailed) as caught:
        graph.run(out="out", **options)
    return caught.value.result.summary


def files_in(folder):
    return sorted(file.name for file in Path(folder).glob("[!.]*"))


def chain(**keys):
    graph = Graph().add("source", LoggedClock)
    graph.add("middle", Logged, input={"from": "source", "capacity": 8}, **keys)
    return graph.add("sink", Logged, input="middle")


@pytest.mark.parametrize(
    ("fault", "processes", "cause"),
    [
        ("raise", "one", "node 'middle' raised ValueError: no good"),
        ("cancel", "one", "node 'middle' raised CancelledError"),
        ("exit", "one", "node 'middle' raised SystemExit: 3"),
        ("raise", "each", "node 'middle' raised ValueError: no good"),
        ("kill", "each", "was killed by SIGKILL"),
        ("crash", "each", "was killed by SIGSEGV"),
        ("freeze", "each", "froze"),
    ],
)
def test_a_failure_is_named_and_every_packet_is_still_accounted_for(fault, processes, cause):
    summary = failing(chain(fault=fault, at=100), processes=processes)
    assert summary["status"] == "failed"
    assert summary["error"]["nodes"] == ["middle"]
    assert cause in summary["error"]["message"]
    made, passed, arrived = (len(logged(name)) for name in ("source", "middle", "sink"))
    assert passed == 101
    assert [counts(edge) for edge in summary["edges"]] == [
        (made, 101, 0, made - 101),
        (100, arrived, 0, 100 - arrived),
    ]
    assert made - 101 <= 9
    assert files_in("out") == [
        "middle.partial.txt",
        "sink.partial.txt",
        "summary.json",
        "timeline.json",
    ]
    assert len(Path("out/sink.partial.txt").read_text().split()) == arrived
    assert processes == "one" or all(is_gone(node["pid"]) for node in summary["nodes"].values())


@pytest.mark.parametrize("how", [{"processes": "one"}, {"processes": "each"}, {"clock": "virtual"}])
def test_what_a_source_sent_before_it_raised_is_still_handled(how, monkeypatch):
    monkeypatch.setattr(supervisor, "DRAIN_S", 60)
    graph = Graph().add("source", Flaky, count=50, fault="raise", words=2)
    graph.add("slow", "load.delay", input="source", service="2ms").add("keep", Keep, input="source")
    summary = failing(graph.add("sink", Logged, input="slow", fault="raise", at=49), **how)
    assert logged("sink") == list(range(50))
    assert "intact" not in summary["nodes"]["keep"]["results"]  # Its input never ended.


def test_a_failed_source_does_not_wait_for_a_queue_that_will_not_drain():
    graph = Graph().add("source", Flaky, count=50, fault="raise")
    summary = failing(graph.add("slow", "load.delay", input="source", service="1h").collect("slow"))
    assert counts(summary["edges"][0]) == (50, 1, 0, 49)


def test_a_node_that_holds_the_gil_is_not_taken_for_dead():
    graph = chain(fault="hold the GIL", at=1, process="slow").set("source.count", 3)
    assert graph.run().summary["status"] == "ok"
    assert logged("sink") == [0, 1, 2]


def test_a_node_that_fails_to_start_is_closed_and_no_source_begins():
    calls = []

    class Broken(Node):
        inputs = {"in": Tick}

        def start(self):
            raise OSError("no model")

        def close(self):
            calls.append("close")

    summary = failing(Graph().add("source", LoggedClock).add("broken", Broken, input="source"))
    assert "in start" in summary["error"]["traceback"]
    assert (calls, logged("source"), summary["wall_s"]) == (["close"], [], 0)


def flaky(limit, **keys):
    restart = {"limit": limit, "back_off": "10ms"}
    return Graph().add("source", Flaky, count=50, process="own", restart=restart, **keys)


@pytest.mark.parametrize("fault", ["kill", "raise"])
def test_a_restarted_source_goes_on_after_a_gap(fault):
    graph = flaky(2, failures=2, fault=fault, words=2000).add("sink", Logged, input="source")
    summary = graph.add("keep", Keep, input="source").run().summary
    seen = logged("sink")
    ticks = [n for n in seen if n != "gap"]
    assert seen[-51:] == ["gap", *range(100, 150)]
    assert ticks == sorted(set(ticks))
    assert fault == "kill" or seen.count("gap") == 2  # A killed life may have got nothing out.
    assert counts(summary["edges"][0]) == (150, len(ticks), 0, 150 - len(ticks))
    assert summary["nodes"]["keep"]["results"]["intact"] == summary["edges"][1]["delivered"]
    assert len(summary["nodes"]["source"]["restarts"]) == 2


@pytest.mark.parametrize("policy", ["block", "drop-oldest"])
def test_a_diamond_follows_a_restarted_clock_back(policy):
    class Join(Node):
        inputs = {"a": Tick, "b": Tick}

        def start(self):
            self.progress_ns = -1
            self.results.update(behind=0, last=0)

        def on_progress(self, t_ns):
            self.progress_ns = t_ns

        def on_gap(self, port):
            self.progress_ns = -1

        def on_packet(self, packet):
            self.results["behind"] += packet.t_ns < self.progress_ns
            self.results["last"] += packet.payload.n == 149

        def on_end(self):
            self.results["progress_ns"] = self.progress_ns

    graph = flaky(2, failures=2, fault="raise", rewinds=True)
    edge = {"from": "source", "capacity": 2, "when_full": policy}
    graph.add("slow", "load.delay", input=edge, service="1ms")
    graph.add("join", Join, input=["slow", {"from": "source", "capacity": 60}])
    result = graph.run(duration="40s")
    assert result.summary["nodes"]["join"]["results"] == {
        "behind": 0,
        "last": 2,
        "progress_ns": 49 * 10**6,
    }
    assert (result.out / "life.restart2.txt").read_text() == "2"


def test_restarts_end_at_their_limit():
    summary = failing(flaky(1, failures=5).add("sink", Logged, input="source"))
    assert summary["error"]["message"].endswith("SIGKILL, after 1 restarts")


def endless(**sink):
    source = {"type": kit("LoggedClock"), "process": "a"}
    sink = {"type": kit("Logged"), "input": "source", "process": "b", **sink}
    return write_deployment({"source": source, "sink": sink})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_drains_and_writes_the_results(number):
    with Command(endless(sleep_s=0.002)) as command:
        wait_until(lambda: logged("sink"))
        command.process.send_signal(number)
        assert command.finish() == 130
    assert logged("sink") == logged("source")
    assert command.summary["status"] == "interrupted"
    assert counts(command.summary["edges"][0]) == (len(logged("sink")),) * 2 + (0, 0)
    assert Path("out/sink.txt").exists()
    assert "Traceback" not in command.stderr


def test_a_second_ctrl_c_stops_a_run_that_cannot_drain():
    with Command(endless(fault="hang")) as command:
        wait_until(lambda: logged("sink"))
        command.process.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            command.finish(0.5)
        command.process.send_signal(signal.SIGINT)
        assert command.finish(30) == 130
    made = len(logged("source"))
    assert counts(command.summary["edges"][0]) == (made, 1, 0, made - 1)
    assert is_gone(pid_of("sink"))


def test_no_worker_outlives_a_killed_launcher():
    with Command(endless(fault="spawn")) as command:
        wait_until(Path("child.pid").exists)
        command.process.kill()
    wait_until(lambda: is_gone(pid_of("source")) and is_gone(pid_of("sink")), timeout_s=20)
    if system.use_linux():
        wait_until(lambda: is_gone(pid_of("child")), timeout_s=20)
    else:
        os.kill(pid_of("child"), signal.SIGKILL)
    assert files_in("out") == ["sink.partial.txt"]


def test_two_runs_side_by_side_with_a_long_temporary_path(monkeypatch):
    deep = Path("d" * 200).absolute()
    deep.mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    source = {"type": kit("Clock"), "count": 500, "words": 2000, "speed": 1}
    file = write_deployment({"source": source, "keep": {"type": kit("Keep"), "input": "source"}})
    options = (file, "--processes", "each")
    with Command(*options, out="a") as first, Command(*options, out="b") as second:
        assert (first.finish(), second.finish()) == (0, 0)
    assert [c.summary["nodes"]["keep"]["results"]["intact"] for c in (first, second)] == [500, 500]
    assert not files_in(deep)


def test_a_full_disk_and_a_tiny_dev_shm_fail_clearly(root):
    Path("full").mkdir()
    mounts = "mount -t tmpfs -o size=8k x full && mount -t tmpfs -o size=4k x /dev/shm"
    source = {"type": kit("Clock"), "words": 2000, "process": "a"}
    file = write_deployment({"source": source, "sink": {"type": kit("Logged"), "input": "source"}})
    prefix = ["unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    with Command(file, out="full/out", prefix=prefix) as command:
        assert command.finish() == 1
    assert "node 'sink' raised OSError: [Errno 28] No space left on device" in command.stderr
    assert "can't write" in command.stderr
    assert len(logged("sink")) > 1000


def test_a_stuck_node_does_not_hold_up_a_failed_run():
    graph = Graph().add("source", Clock).add("stuck", Logged, input="source", process="stuck")
    graph.set("stuck.fault", "hang").add("bad", Logged, input="source", fault="raise", at=20)
    summary = failing(graph)
    assert summary["error"]["nodes"] == ["bad"]
    assert is_gone(summary["nodes"]["stuck"]["pid"])
