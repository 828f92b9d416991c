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
    predecessors: dict[Slot, list[Slot]] = defaultdict(list)
    routes: list[list[Slot]] = [[] for _ in edges]
    # Edges from one node have equal barycentres. Taken in their receivers' order, they don't cross.
    for number, (start, end) in sorted(enumerate(edges), key=lambda it: nodes.index(it[1][1])):
        last: Slot = start
        for layer in range(layer_of[start] + 1, max(layer_of[end], layer_of[start] + 2)):
            layers[layer].append((number, layer))
            predecessors[number, layer].append(last)
            routes[number].append(last := (number, layer))
        if end != start:
            predecessors[end].append(last)

    places: dict[Slot, Place] = {}
    for layer in sorted(layers):
        barycentres = {
            slot: fmean([places[other][1] for other in predecessors[slot]] or [0])
            for slot in layers[layer]
        }
        order = sorted(barycentres, key=barycentres.__getitem__)
        positions = _spread([barycentres[slot] for slot in order])
        places |= {slot: (layer, at) for slot, at in zip(order, positions, strict=True)}
    least = min(at for _, at in places.values())
    places = {slot: (layer, at - least) for slot, (layer, at) in places.items()}
    return {name: places[name] for name in nodes}, [[places[s] for s in route] for route in routes]


def _spread(barycentres: list[float]) -> list[float]:
    """Move sorted positions 1 apart with the least change (pool-adjacent-violators algorithm)."""
    pools: list[list[float]] = []
    for rank, barycentre in enumerate(barycentres):
        pools.append([barycentre - rank])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    levels = [fmean(pool) for pool in pools for _ in pool]
    return [level + rank for rank, level in enumerate(levels)]
