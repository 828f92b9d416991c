"""Signals as terminals, systemd and Slurm send them: to every process of a job, in any order."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import trio

from irispipe import Graph, RunFailed, Source
from irispipe.edges.keys import create_keys
from irispipe.launch.signals import answering_signals
from tests.kit import Command, Tick, kit, logged, pid_of, wait_until, write_deployment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals and /proc")
RUN = ["-m", "irispipe", "run", "graph.toml", "--out", "out"]
PROGRAM = """
import sys, trio
from irispipe import Graph, Interrupted
graph = Graph.load("graph.toml")
try:
    {}
except Interrupted:
    sys.exit(130)
"""
LAUNCHERS = {
    "command": RUN,
    "run": ["-c", PROGRAM.format('graph.run(out="out")')],
    "run_async": ["-c", PROGRAM.format('trio.run(lambda: graph.run_async(out="out"))')],
    "virtual": ["-c", PROGRAM.format('graph.run(out="out", clock="virtual")')],
}


@contextmanager
def job(arguments, prefix=(), **sink):
    source = {"type": kit("LoggedClock"), "process": "a"}
    sink = {"type": kit("Logged"), "input": "source", "sleep_s": 0.001, "process": "b", **sink}
    write_deployment({"source": source, "sink": sink})
    command = [*prefix, sys.executable, *arguments]
    with Path("stderr").open("w") as stderr:
        launcher = psutil.Popen(command, stdout=stderr, stderr=stderr, process_group=0)
    try:
        yield launcher
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in everyone(launcher):
                process.kill()
        launcher.wait()


def everyone(launcher):
    return [*launcher.children(recursive=True), launcher]


def send(number, processes):
    for process in processes:
        process.send_signal(number)


def summary():
    return json.loads(Path("out/summary.json").read_text())


def assert_drained(launcher):
    assert launcher.wait(60) == 130
    assert (summary()["status"], summary()["error"]) == ("interrupted", None)
    assert logged("sink") == logged("source")
    assert "Traceback" not in Path("stderr").read_text()


@pytest.mark.parametrize(
    ("launcher", "number"),
    [
        *((launcher, signal.SIGTERM) for launcher in LAUNCHERS),
        ("command", signal.SIGINT),
        ("run", signal.SIGHUP),
    ],
)
def test_a_signal_to_every_process_drains(launcher, number):
    with job(LAUNCHERS[launcher]) as process:
        wait_until(lambda: logged("sink"))
        send(number, everyone(process))
        assert_drained(process)


def test_a_signal_while_the_workers_start_is_no_failure():
    with job(RUN) as process:
        wait_until(lambda: len(process.children()) == 2)
        send(signal.SIGTERM, everyone(process))
        assert_drained(process)


def test_a_signal_to_one_worker_kills_it_even_if_it_is_stuck_with_the_gil():
    with job(RUN, fault="hang") as process:
        wait_until(lambda: logged("sink"))
        os.kill(pid_of("sink"), signal.SIGTERM)
        assert process.wait(30) == 1
    assert summary()["error"]["nodes"] == ["sink"]
    assert summary()["error"]["message"].endswith("was killed by SIGTERM")


def test_a_run_goes_on_after_a_hang_up_under_nohup_and_after_long_pauses():
    def are_stopped():
        return all(it.status() == psutil.STATUS_STOPPED for it in everyone(process))

    with job(RUN, prefix=["nohup"]) as process:
        wait_until(lambda: logged("sink"))
        send(signal.SIGHUP, everyone(process))
        # A heartbeat is left unanswered, and then the pause outlasts every limit on silence.
        send(signal.SIGSTOP, process.children())
        time.sleep(0.5)
        for pause_s in (4.5, 0):
            os.killpg(process.pid, signal.SIGTSTP)
            wait_until(are_stopped)
            time.sleep(pause_s)
            before = len(logged("sink"))
            os.killpg(process.pid, signal.SIGCONT)
            wait_until(lambda: len(logged("sink")) > before + 300)  # noqa: B023
        process.terminate()
        assert_drained(process)


def test_signals_in_quick_succession_are_one_request(monkeypatch):
    now, requests = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    before = signal.getsignal(signal.SIGTERM)
    with answering_signals(lambda: requests.append(now[0])):
        for now[0] in (0.0, 0.01, 0.5):
            signal.raise_signal(signal.SIGTERM)
    assert (requests, signal.getsignal(signal.SIGTERM)) == ([0.0, 0.5], before)


class Parent(Source):
    """Reports what the programs that it starts inherit."""

    outputs = {"out": Tick}

    def generate(self):
        status = subprocess.check_output(["cat", "/proc/self/status"], text=True)
        lines = dict(line.split(":", 1) for line in status.splitlines())
        standard = 2**31 - 1  # The C library keeps signals 32 and 33 for itself.
        self.results["masks"] = [int(lines[key], 16) & standard for key in ("SigIgn", "SigBlk")]
        ask = [sys.executable, "-c", "import os, sys; print(sys.path, os.environ)"]
        self.results["python"] = subprocess.check_output(ask, text=True)
        self.results["path"] = sys.path
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[20])
        child.start()
        child.terminate()
        child.join()
        self.results["forked"] = child.exitcode
        time.sleep(1.3)  # Long enough for the child's signal to be taken for the worker's own.
        yield Tick(0)


def test_a_nodes_programs_inherit_neither_signal_settings_nor_the_import_path(monkeypatch):
    monkeypatch.syspath_prepend("/only-the-launchers")
    ignored = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        result = Graph().add("parent", Parent, process="own").collect("parent").run()
    finally:
        signal.signal(signal.SIGQUIT, ignored)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    found = result.summary["nodes"]["parent"]["results"]
    assert (found["masks"], found["forked"]) == ([0, 0], -signal.SIGTERM)
    assert found["path"][0] == "/only-the-launchers"
    assert "only-the-launchers" not in found["python"]


def test_a_signal_to_every_process_of_a_sweep_ends_it_with_no_point_failed():
    sweep = ["-m", "irispipe", "sweep", "graph.toml", "--vary", "sink.at=1,2", "--out", "out"]
    with job(sweep) as process:
        wait_until(lambda: logged("sink"))
        send(signal.SIGTERM, everyone(process))
        assert process.wait(60) == 130
    assert logged("sink") == logged("source")
    assert "killed" not in Path("stderr").read_text()


async def test_a_killed_worker_is_noticed_when_trio_has_no_thread_to_spare():
    """As with more than 40 workers."""
    graph = Graph().add("source", kit("Clock"))
    graph.add("sink", kit("Logged"), input="source", fault="kill", process="own")
    limiter = trio.to_thread.current_default_thread_limiter()
    limiter.total_tokens = 1
    async with limiter:
        with pytest.raises(RunFailed, match="killed by SIGKILL"):
            await graph.run_async()


def test_a_hang_up_to_every_process_of_a_virtual_sweep_ends_it_quietly():
    sweep = ["-m", "irispipe", "sweep", "graph.toml", "--vary", "sink.at=1,2", "--clock", "virtual"]
    with job(sweep) as process:
        wait_until(lambda: logged("sink"))
        send(signal.SIGHUP, everyone(process))
        assert process.wait(60) == 130
    assert "0 failed" in Path("stderr").read_text()
    assert "Traceback" not in Path("stderr").read_text()


def test_a_signal_to_every_host_is_one_request():
    hosts = {}
    for name in ("near", "far"):
        create_keys(Path("keys"), name)
        with socket.create_server(("127.0.0.1", 0)) as free:
            hosts[name] = {"address": f"127.0.0.1:{free.getsockname()[1]}"}
    source = {"type": kit("LoggedClock"), "host": "near"}
    sink = {"type": kit("Logged"), "input": "source", "sleep_s": 0.02, "host": "far"}
    file = write_deployment({"source": source, "sink": sink}, hosts)
    with (
        Command(file, "--host", "near", out="near") as near,
        Command(file, "--host", "far", out="far") as far,
    ):
        wait_until(lambda: logged("sink"))
        near.process.terminate()
        time.sleep(0.2)
        far.process.terminate()
        assert (near.finish(), far.finish()) == (130, 130)
    assert logged("sink") == logged("source")
