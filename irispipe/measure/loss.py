"""Adds up all the ways in which a run lost data: on edges, in modelled hardware and in feeds."""

from typing import Any

Row = dict[str, Any]


def edge_loss(edge: Row) -> float:
    return float((edge["dropped"] + edge["lost"]) / max(edge["sent"], 1))


def worst_loss(nodes: dict[str, Row], edges: list[Row]) -> float:
    """Return the share of data that is lost on the worst way through these edges.

    Each forward edge must come after all that lead to its sender. Losses in a row compound.
    """
    lost_after = {name: node["loss"] for name, node in nodes.items()}
    worst = 0.0
    for edge in edges:
        lost = compound(lost_after[edge["from"]], edge_loss(edge))
        if not edge["delay_us"]:
            lost = compound(lost, nodes[edge["to"]]["loss"])
            lost_after[edge["to"]] = max(lost_after[edge["to"]], lost)
        worst = max(worst, lost)
    return worst


def compound(first: float, second: float) -> float:
    """Return the share that two stages lose together."""
    return first + (1 - first) * second
