"""Lays a graph out for a phone, with the nodes in one column and each one's inputs on its left.

An edge leaves under its sender, follows that sender's lane, and turns right to pass its label.
"""

from collections.abc import Sequence
from typing import NamedTuple

LANE, LABEL_WIDTH, LABEL_HEIGHT, GAP = 10, 130, 50, 20
XY = tuple[float, float]


class Stack(NamedTuple):
    middles: dict[str, XY]
    """Of each node's box."""
    corners: list[list[XY]]
    """Of each edge's line."""
    labels: list[XY]
    size: XY


def stack(nodes: Sequence[str], edges: Sequence[tuple[str, str]], box: XY) -> Stack:
    lanes = _choose_lanes(nodes, edges)
    labels_x = LANE * (max(lanes.values(), default=0) + 1) + LABEL_WIDTH / 2
    boxes_x, top = labels_x + LABEL_WIDTH / 2 + GAP, GAP / 2
    middles, exits_y = {}, {}
    labels_y: dict[int, float] = {}
    for name in nodes:
        inputs = [number for number, (_, end) in enumerate(edges) if end == name]
        height = max(box[1], LABEL_HEIGHT * len(inputs))
        labels_y |= {it: top + height * (row + 0.5) / len(inputs) for row, it in enumerate(inputs)}
        middles[name] = boxes_x + box[0] / 2, top + height / 2
        exits_y[name] = top + height + GAP / 2
        top += height + GAP

    corners = []
    for number, (start, end) in enumerate(edges):
        (x, y), lane_x, label_y = middles[start], LANE * (lanes[start] + 0.5), labels_y[number]
        leaving = [(x, y + box[1] / 2), (x, exits_y[start]), (lane_x, exits_y[start])]
        arriving = [(lane_x, label_y), (boxes_x - GAP, label_y), (boxes_x, middles[end][1])]
        corners.append(leaving + arriving)
    labels = [(labels_x, labels_y[number]) for number in range(len(edges))]
    return Stack(middles, corners, labels, (boxes_x + box[0] + LANE / 2, top))


def _choose_lanes(nodes: Sequence[str], edges: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Give each sender the first lane that is free from it to its furthest receivers."""
    rows: dict[str, list[int]] = {}
    for start, end in edges:
        rows.setdefault(start, [nodes.index(start)]).append(nodes.index(end))
    lanes: dict[str, int] = {}
    for sender in sorted(rows, key=lambda name: min(rows[name])):
        taken = {lane for name, lane in lanes.items() if max(rows[name]) >= min(rows[sender])}
        lanes[sender] = min(set(range(len(taken) + 1)) - taken)
    return lanes
