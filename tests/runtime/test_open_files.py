"""Closed standard streams, and the limit on open files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from irispipe import Graph, Node, Payload, RunFailed
from tests.kit import Clock, Tick, kit, write_deployment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
COMMAND = [sys.executable, "-m", "irispipe", "run", "graph.toml", "--out", "out"]
PROGRAM = [sys.executable, "-c", "import irispipe as i; i.Graph.load('graph.toml').run(out='out')"]


class Chatty(Node):
    inputs = {"in": Payload}
    raw: bool

    def start(self):
        self.file = self.create(f"{self.context.name}.txt").open("wb", buffering=0)

    def on_packet(self, packet):
        print("noise" * 1000)
        sys.stderr.write("noise\n")
        for fd in (1, 2) if self.raw else ():
            os.write(fd, b"noise" * 1000)
        self.file.write(b"%d," % packet.payload.data.sum())

    def close(self):
        self.file.close()


@pytest.mark.parametrize("launcher", [COMMAND, PROGRAM], ids=["command", "program"])
@pytest.mark.parametrize("closed", [True, False], ids=["closed", "no reader"])
def test_a_run_does_without_stdout_and_stderr(launcher, closed):
    chatty = {"type": f"{__file__}:Chatty", "input": "source", "raw": closed}
    source = {"type": kit("Clock"), "count": 20, "words": 2000}
    write_deployment({"source": source, "near": chatty, "far": chatty | {"process": "far"}})
    reader, writer = os.pipe()
    os.close(reader)
    shell = ["sh", "-c", 'exec "$@"' + (" <&- >&- 2>&-" if closed else ""), "sh"]
    root = str(Path(__file__).parents[2])
    environment = os.environ | {"PYTHONPATH": f"{root}:{os.environ.get('PYTHONPATH', '')}"}
    status = subprocess.call([*shell, *launcher], stdout=writer, stderr=writer, env=environment)
    os.close(writer)
    assert status == 0
    expected = "".join(f"{2000 * n}," for n in range(20))
    assert [Path(f"out/{name}.txt").read_text() for name in ("near", "far")] == [expected] * 2
    edges = json.loads(Path("out/summary.json").read_text())["edges"]
    assert [(edge["sent"], edge["delivered"]) for edge in edges] == [(20, 20)] * 2


def run_fan(limit, launcher, sinks, sources=1):
    """Run every source into every sink, across two processes, under `ulimit`."""
    Path("fan.py").write_text(
        "from irispipe import Node, Payload\n"
        "class Sink(Node):\n"
        f"    inputs = {{f'in{{n}}': Payload for n in range({sources})}}\n"
        "    def on_packet(self, packet): pass\n"
    )
    names = [f"source{n}" for n in range(sources)]
    nodes = {name: {"type": kit("Clock"), "count": 3, "process": "a"} for name in names}
    nodes |= {f"sink{n}": {"type": "fan.py:Sink", "input": names} for n in range(sinks)}
    write_deployment(nodes)
    shell = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh"]
    return subprocess.run([*shell, *launcher], capture_output=True, text=True, timeout=100)


def delivered():
    return [edge["delivered"] for edge in json.loads(Path("out/summary.json").read_text())["edges"]]


def test_the_soft_limit_and_zeromqs_own_are_raised_for_many_edges():
    import resource

    if 0 < resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096:
        pytest.skip("needs a hard limit of 4,096 open files")
    ran = run_fan("-Sn 1024", COMMAND, sinks=36, sources=10)
    assert ran.returncode == 0, ran.stderr
    assert delivered() == [3] * 360


@pytest.mark.parametrize("launcher", [COMMAND, PROGRAM], ids=["command", "program"])
def test_too_low_a_hard_limit_is_named_with_one_that_is_enough(launcher):
    ran = run_fan("-n 100", launcher, sinks=30)
    needed = re.search(r"needs (\d+) open files .* limit is 100\. .*ulimit -n", ran.stderr)
    assert needed, ran.stderr
    assert not Path("out").exists()
    if launcher is COMMAND:
        assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert run_fan(f"-n {needed[1]}", launcher, sinks=30).returncode == 0
    assert delivered() == [3] * 30


def test_a_node_that_runs_out_of_files_is_told_the_limit():
    class Greedy(Node):
        inputs = {"in": Tick}

        def start(self):
            raise OSError(24, "Too many open files")

    with pytest.raises(RunFailed, match="ulimit -n"):
        Graph().add("source", Clock).add("greedy", Greedy, input="source").run()
