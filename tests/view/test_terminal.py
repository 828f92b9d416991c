import copy
import io
from types import SimpleNamespace

import pytest
import trio
from rich.console import Console

from irispipe import Graph
from irispipe.view.reading import take_reading
from irispipe.view.terminal import Terminal, table_lines


def live_run(summary):
    began = trio.Event()
    began.set()
    return SimpleNamespace(summary=lambda: summary, share_done=lambda: 0.5, began=began)


@pytest.fixture(scope="module")
def fan(tmp_path_factory):
    """A source with thirty sinks, of which one is too slow."""
    graph = Graph().add("source", "load.source", rate_hz=100, count=20)
    for n in range(30):
        edge = {"from": "source", "when_full": "drop-newest", "capacity": 2}
        graph.add(f"n{n}", "load.delay", input=edge, service="40ms" if n == 21 else "1ms")
    return graph.run(out=tmp_path_factory.mktemp("fan"), clock="virtual").summary


def test_rates_and_latency_are_since_the_reading_before(fan):
    later = copy.deepcopy(fan)
    later["wall_s"] += 2
    later["edges"][0] |= {"delivered": 80, "depth": 2}
    later["nodes"]["n0"]["busy_s"] += 0.5
    later["nodes"]["source"]["blocked_s"] += 1
    later["paths"][0]["packets"] = 80
    later["paths"][0]["latency_us"]["mean"] = (20 * 1000 + 60 * 9000) / 80
    lines = table_lines(take_reading(live_run(later), take_reading(live_run(fan), None)), 100)
    rows = [" ".join(line.split()) for line in lines]
    assert rows[1:3] == ["source → n0 30 2/2 0 50% 25%", "source → n1 0 0/2 0 50% 0.0%"]
    assert rows[33].startswith("source → n0 9 ms ")
    assert rows[34].startswith("source → n1 - ")


@pytest.mark.parametrize("height", [10, 22, 50])
def test_a_short_terminal_keeps_the_troubled_rows(fan, height):
    lines = table_lines(take_reading(live_run(fan), None), height)
    assert len(lines) <= height
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("source → n21 ") for line in lines) == 2


def test_the_table_is_drawn_above_the_bar(fan):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, width=80, height=24, _environ={})

    async def watch_until_drawn(terminal):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(terminal.watch, live_run(fan))
            while "dropped" not in screen.getvalue():
                await trio.lowlevel.checkpoint()
            nursery.cancel_scope.cancel()

    with Terminal(console, "starting") as terminal:
        trio.run(watch_until_drawn, terminal)
        shown = screen.getvalue()
    assert shown.index("starting") < shown.index("Packets/s") < shown.index(" 50%")
