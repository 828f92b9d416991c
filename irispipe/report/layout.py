"""Where a graph's nodes and edges go: Sugiyama's layers, ordered by barycentre.

Nodes take the even layers. An edge takes a slot in each layer that it crosses, and so has room for
its label in the first.
"""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from statistics import fmean

Slot = str | tuple[int, int]
"""A node's name, or an edge's number and a layer."""
Place = tuple[int, float]
"""A layer, and the position across it."""


def lay_out(
    nodes: Sequence[str], edges: Sequence[tuple[str, str]]
) -> tuple[dict[str, Place], list[list[Place]]]:
    """Return each node's place, and the places between each edge's ends.

    The only cycle allowed is an edge from a node to itself.
    """
    senders = {name: [start for start, end in edges if end == name != start] for name in nodes}
    layer_of: dict[str, int] = {}
    for name in TopologicalSorter(senders).static_order():
        layer_of[name] = max((layer_of[sender] + 2 for sender in senders[name]), default=0)

    layers: dict[int, list[Slot]] = defaultdict(list)
    for name in nodes:
        layers[layer_of[name]].append(name)
    earlier: dict[Slot, list[Slot]] = defaultdict(list)
    routes: list[list[Slot]] = [[] for _ in edges]
    # Edges that fan out tie, so they start in their receivers' order and don't cross.
    for number, (start, end) in sorted(enumerate(edges), key=lambda it: nodes.index(it[1][1])):
        last: Slot = start
        for layer in range(layer_of[start] + 1, max(layer_of[end], layer_of[start] + 2)):
            layers[layer].append((number, layer))
            earlier[number, layer].append(last)
            routes[number].append(last := (number, layer))
        if end != start:
            earlier[end].append(last)

    places: dict[Slot, Place] = {}
    for layer in sorted(layers):
        wishes = {
            slot: fmean([places[other][1] for other in earlier[slot]] or [0])
            for slot in layers[layer]
        }
        order = sorted(wishes, key=wishes.__getitem__)
        positions = _spread([wishes[slot] for slot in order])
        places |= {slot: (layer, at) for slot, at in zip(order, positions, strict=True)}
    least = min(at for _, at in places.values())
    places = {slot: (layer, at - least) for slot, (layer, at) in places.items()}
    return {name: places[name] for name in nodes}, [[places[s] for s in way] for way in routes]


def _spread(wishes: list[float]) -> list[float]:
    """Move sorted positions as little as keeps them 1 apart, by pooling adjacent violators."""
    pools: list[list[float]] = []
    for rank, wish in enumerate(wishes):
        pools.append([wish - rank])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    levels = [fmean(pool) for pool in pools for _ in pool]
    return [level + rank for rank, level in enumerate(levels)]
