from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irispipe import Graph
from irispipe.report.diagram import BOX_HEIGHT, BOX_WIDTH, PAGE_WIDTH, draw_graph, draw_graphs
from irispipe.report.layout import lay_out
from irispipe.report.load import measure_load
from irispipe.report.plots import draw_curves, plotting
from irispipe.report.stacking import stack
from irispipe.report.wording import shorten
from tests.kit import kit


def drawn(graph):
    summary = graph.run(clock="virtual").summary
    return draw_graph(summary, measure_load(summary), [1] * len(summary["edges"]))


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)).map(sorted), max_size=30))
def test_no_two_things_share_a_place_and_edges_run_forwards(pairs):
    edges = [(str(start), str(end)) for start, end in pairs]
    places, routes = lay_out([str(number) for number in range(12)], edges)
    taken = [*places.values(), *(place for route in routes for place in route)]
    assert all(a[0] != b[0] or abs(a[1] - b[1]) > 0.999 for a, b in combinations(taken, 2))
    for (start, end), route in zip(edges, routes, strict=True):
        assert route[0][0] == places[start][0] + 1
        assert start == end or route[-1][0] == places[end][0] - 1


def test_edges_that_fan_out_keep_their_receivers_order():
    _, routes = lay_out("sab", [("s", "a"), ("s", "b"), ("s", "a")])
    assert [route[0][1] for route in routes] == pytest.approx([0, 2, 1])


def test_a_chain_of_thirty_fits_the_page_and_marks_its_bottleneck():
    graph = Graph().add("n0", "load.source", count=20)
    for n in range(1, 30):
        graph.add(f"n{n}", "load.delay", input=f"n{n - 1}", service="50ms" if n == 17 else "10us")
    diagram = drawn(graph)
    assert diagram.width <= PAGE_WIDTH
    for a, b in combinations(diagram.boxes, 2):
        assert abs(a["x"] - b["x"]) > BOX_WIDTH or abs(a["y"] - b["y"]) > BOX_HEIGHT
    assert [box["name"] for box in diagram.boxes if box["is_bottleneck"]] == ["n17"]


def test_a_wide_fan_fits_a_phone():
    graph = Graph().add("source", "load.source", count=2)
    graph.add("hub", "load.delay", input="source", service="1us")
    for n in range(9):
        graph.add(f"sink{n}", "load.sink", input=["source", "hub"])
    summary = graph.run(clock="virtual").summary
    narrow = draw_graphs(summary, measure_load(summary), [1] * 19)["narrow"]
    assert narrow.width < 388
    assert len({arrow["y"] for arrow in narrow.arrows}) == 19


@given(st.lists(st.tuples(*[st.sampled_from("abcdefgh")] * 2), max_size=20))
def test_in_a_stack_two_senders_never_share_a_stretch_of_a_lane(edges):
    corners = stack("abcdefgh", edges, (BOX_WIDTH, BOX_HEIGHT)).corners
    stretches = [(edge[0], *sorted(line[2:4])) for edge, line in zip(edges, corners, strict=True)]
    for (one, (x, top), (_, bottom)), (other, start, end) in combinations(stretches, 2):
        assert one == other or x != start[0] or bottom < start[1] or end[1] < top


def test_feedback_points_back_at_its_receiver():
    graph = Graph().add("source", kit("Steered"), input={"from": "judge", "delay": "2ms"})
    diagram = drawn(graph.add("judge", kit("Judge"), input="source"))
    (arrow,) = (arrow for arrow in diagram.arrows if arrow["feedback"])
    assert int(arrow["curve"].split(",")[-2]) == diagram.boxes[0]["x"] + BOX_WIDTH


def test_of_many_curves_the_highest_are_named():
    curves = {f"_{n}": (np.arange(2.0), np.full(2, float(n))) for n in range(30)}
    with plotting(8, 3) as figure:
        axes = figure.subplots()
        draw_curves(axes, curves)
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels == [*(f"_{n}" for n in range(23, 30)), "23 more"]
    assert len(axes.lines) == 30


def test_a_long_route_keeps_both_ends_of_both_names():
    assert shorten("a-very-long-sender-1 → a-very-long-receiver-2", 21) == "a-ve…er-1 → a-ve…er-2"
    assert shorten("s → a-very-long-receiver-2", 21) == "s → a-very-l…ceiver-2"


def test_names_that_differ_only_in_the_middle_are_told_apart():
    graph = Graph().add("source", "load.source", count=1)
    for side in ("left", "right"):
        graph.add(f"denoise_{side}_camera", "load.sink", input="source")
    names = [box["name"] for box in drawn(graph).boxes]
    assert names == ["source", "…e_left_camera", "…e_right_camera"]
