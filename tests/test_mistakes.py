"""Each mistake in a deployment is refused before anything starts, with its place and its fix."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from irispipe import Duration, Graph, InputError, Node, Payload
from irispipe.cli.main import main
from irispipe.settings import parse_duration
from tests.kit import kit

GOOD = f"""\
[nodes.source]
type = "load.source"
count = 3

[nodes.delay]
type = "load.delay"
input = "source"
service = "1ms"

[nodes.sink]
type = "load.sink"
input = "delay"

[nodes.clock]
type = '{kit("Clock")}'
count = 3

[nodes.judge]
type = '{kit("Judge")}'
input = "clock"
"""
MISTAKES = [
    ("service =", "servcie =", ":8: nodes.delay.servcie", "Did you mean 'service'?"),
    ('input = "delay"', 'inptu = "delay"', ":12: nodes.sink.inptu", "Did you mean 'input'?"),
    ('type = "load.delay"', 'tpye = "load.delay"', ":6: nodes.delay.tpye", "Did you mean 'type'?"),
    ('service = "1ms"', "", ":5: nodes.delay.service", "is required"),
    ('"1ms"', "1", ":8: nodes.delay.service", 'such as "25ms"'),
    ('"1ms"', '"1,5ms"', ":8: nodes.delay.service", 'such as "25ms"'),
    ('"1ms"', "1ms", "is not valid TOML", "line 8"),
    ("count = 3\n\n[nodes.delay", "count = -3\n\n[nodes.delay", ":3: ", "or equal to 0, not -3"),
    ("count = 3\n\n[nodes.delay", "count = true\n\n[nodes.delay", ":3: ", "not True"),
    ("count = 3\n\n[nodes.delay", "speed = 0\n\n[nodes.delay", ":3: ", '"max" or a number'),
    ("count = 3\n\n[nodes.delay", "speed = 2\n\n[nodes.delay", ":3: ", "rate_hz"),
    ("load.delay", "load.dealy", ":6: nodes.delay.type", "Did you mean 'load.delay'?"),
    ("load.delay", "mine.py:Delay", ":6: nodes.delay.type", "mine.py does not exist"),
    ("load.delay", "broken.py:Delay", ":6: ", "broken.py, line 2: ZeroDivisionError"),
    (":Judge", ":Jduge", ":19: nodes.judge.type", "Did you mean 'Judge'?"),
    (":Judge", ":Tick", ":19: ", "not a subclass of irispipe.Node"),
    ('"source"', '"suorce"', ":7: nodes.delay.input", "Did you mean 'source'?"),
    ('"source"', '"source.otu"', ":7: nodes.delay.input", "Did you mean 'out'?"),
    ('"source"', '{ from = "source", to = "inn" }', ":7: ", "Did you mean 'in'?"),
    ('"source"', '{ form = "source" }', ":7: ", "Did you mean 'from'?"),
    ('"source"', '{ from = "source", capacity = 0 }', ":7: nodes.delay.input.capacity", "to 1"),
    ('"source"', '{ from = "source", when_full = "drop" }', ":7: ", "'drop-oldest'"),
    ('"source"', '{ from = "source", when_full = "merge" }', ":7: ", "Blob packets can't be"),
    ('"source"', '{ from = "source", delay = "1ms" }', ":7: ", "input = "),
    ('"source"', '["source", "sink"]', ".input", "is a cycle"),
    ('"source"', '["source", "clock"]', ":5: ", "of one type"),
    ('"clock"', '"source"', ":20: nodes.judge.input", "takes Tick. Did you mean 'clock.out'?"),
    ('"clock"', '"sink"', ":20: ", "'sink' has no output"),
    ('"clock"', '["clock", "clock"]', ":20: ", "takes one edge"),
    ('input = "clock"', "", ":18: nodes.judge.input", "'in' needs Tick"),
    ('input = "clock"', 'input = "clock"\nhost = "lab"', ":21: ", "no [hosts.lab] table"),
    ('input = "clock"', 'input = "clock"\nrestart = "on-failure"', ":21: ", "only a source"),
    ("count = 3\n\n[nodes.j", 'restart = "on-failure"\n\n[nodes.j', ":16: ", "needs its own"),
    ("[nodes.sink]", "[node.sink]", "unknown key 'node'", "Did you mean 'nodes'?"),
    ("[nodes.sink]", '[nodes."a b"]', ":10: ", "letters, digits"),
    (GOOD, "", "has 0 nodes", "[nodes.camera]"),
    (GOOD, "a = " + "[" * 5000, "graph.toml", "nested too deeply"),
    (
        'type = "load.source"\ncount = 3',
        'type = "dvs.file"\npath = "event.txt"',
        ":3: nodes.source.path",
        "does not exist. Did you mean 'events.txt'?",
    ),
]


@pytest.mark.parametrize(("old", "new", "place", "fix"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_refused_with_its_place_and_fix(old, new, place, fix):
    assert GOOD.count(old) == 1
    Path("graph.toml").write_text(GOOD.replace(old, new))
    Path("broken.py").write_text("\n1 / 0\n")
    Path("events.txt").write_text("0.1 1 1 1\n")
    for command in ("check", "run"):
        result = CliRunner().invoke(main, [command, "graph.toml"])
        assert result.exit_code == 2
        assert re.fullmatch(r"Error: graph\.toml.*\n", result.stderr)
        assert place in result.stderr
        assert fix in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD, GOOD.replace("\n", "\r\n")])
def test_a_deployment_reads_the_same_as_windows_saves_it(text):
    Path("graph.toml").write_bytes(text.encode())
    assert set(Graph.load("graph.toml").check().nodes) == {
        "source",
        "delay",
        "sink",
        "clock",
        "judge",
    }


def test_utf_16_is_refused_by_name():
    Path("graph.toml").write_text(GOOD, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        Graph.load("graph.toml")


@pytest.mark.parametrize(
    ("text", "ns"),
    [("25ms", 25_000_000), ("0.1 s", 10**8), ("50ns", 50), ("2µs", 2000), ("1e-3s", 10**6)],
)
def test_durations_are_exact(text, ns):
    assert parse_duration(text) == ns


class Takes(Node):
    inputs = {"in": Payload}
    option: object = None


@pytest.mark.parametrize(
    ("node_type", "keys", "hint"),
    [
        (type("Local", (Takes,), {"__qualname__": "f.<locals>.Local"}), {}, "top level of a file"),
        (Takes, {"option": print}, "option: a builtin_function_or_method can't be sent"),
    ],
)
def test_what_cannot_move_runs_here_and_gets_a_hint_elsewhere(node_type, keys, hint):
    graph = (
        Graph().add("source", "load.source", count=0).add("mine", node_type, input="source", **keys)
    )
    assert graph.run().summary["status"] == "ok"
    with pytest.raises(InputError, match=hint):
        graph.run(processes="each")


def test_a_bad_default_is_blamed_on_the_class():
    class Waiter(Node):
        inputs = {"in": Payload}
        wait: Duration = 0

    graph = Graph().add("source", "load.source").add("waiter", Waiter, input="source")
    with pytest.raises(InputError, match="the default in the class Waiter is wrong: expected a"):
        graph.check()


def test_a_node_that_fails_to_start_is_not_buried_under_empty_tables():
    Path("mine.py").write_text(
        "from irispipe_nodes.load.nodes import Sink\n"
        "class Mine(Sink):\n    def start(self):\n        import not_installed\n"
    )
    Path("mine.toml").write_text(GOOD.replace("load.sink", "mine.py:Mine"))
    done = CliRunner().invoke(main, ["run", "mine.toml", "--clock", "virtual"])
    assert done.exit_code == 1
    assert done.stderr.startswith("Traceback")
    assert "node 'sink' raised ModuleNotFoundError" in done.stderr
