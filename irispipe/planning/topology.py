"""Works out what follows from a graph's shape: its order, its loops, and where progress is used."""

import graphlib

from irispipe.errors import InputError
from irispipe.node import Node
from irispipe.planning.deployment import Deployment, EdgeKeys
from irispipe.planning.plan import Plan


def sort_nodes(deployment: Deployment, inputs: dict[str, list[EdgeKeys]]) -> list[str]:
    """Return the nodes' names, senders first. Refuse a cycle that has no feedback edge."""
    senders = {name: [it.sender for it in edges if not it.delay] for name, edges in inputs.items()}
    try:
        return list(graphlib.TopologicalSorter(senders).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
    with deployment.blame(cycle[-1], "input"):
        raise InputError(
            f"{' → '.join(cycle)} is a cycle. Remove an edge, or declare one as feedback: "
            f'{{ from = "{cycle[-2]}", delay = "1ms" }}.'
        )


def analyse(plan: Plan) -> None:
    """Set `sources`, `carries_progress`, `in_loop` and `ring` in a plan that has all its edges."""
    _mark_sources(plan)
    _mark_progress(plan)
    _mark_loops(plan)
    _mark_rings(plan)


def _mark_sources(plan: Plan) -> None:
    for node in plan.nodes.values():
        senders = [plan.nodes[edge.sender] for edge in plan.edges_into(node.name)]
        node.sources = sorted({source for it in senders for source in it.sources} or {node.index})
    for edge in plan.edges:
        edge.sources = plan.nodes[edge.sender].sources


def _mark_progress(plan: Plan) -> None:
    """Carry progress only as far as some node uses it, since each update wakes the receiver."""
    for node in reversed(plan.nodes.values()):
        inputs = [edge for edge in plan.edges if edge.receiver == node.name]
        needed = (
            node.node_type.on_progress is not Node.on_progress
            or (len(inputs) > 1 and node.node_type.in_time_order)
            or any(edge.carries_progress for edge in plan.edges if edge.sender == node.name)
        )
        for edge in plan.edges_into(node.name):
            edge.carries_progress = needed


def _mark_loops(plan: Plan) -> None:
    """Mark each feedback edge, and the forward edges that lead from its receiver to its sender."""
    for feedback in (edge for edge in plan.edges if edge.delay_ns):
        upstream, downstream = plan.ancestors(feedback.sender), {feedback.receiver}
        feedback.in_loop = True
        for edge in plan.edges:  # Forward edges are in the order of their receivers.
            if edge.sender in downstream and edge.receiver in upstream and not edge.delay_ns:
                edge.in_loop = True
                downstream.add(edge.receiver)


def _mark_rings(plan: Plan) -> None:
    """Group each node's inputs by whether their senders are still connected without that node."""
    neighbours: dict[str, set[str]] = {name: set() for name in plan.nodes}
    for edge in plan.edges:
        neighbours[edge.sender].add(edge.receiver)
        neighbours[edge.receiver].add(edge.sender)
    for name in plan.nodes:
        ungrouped = [edge for edge in plan.edges if edge.receiver == name]
        while len(ungrouped) > 1:
            reached, new = {name}, {ungrouped[0].sender}
            while new:
                reached |= new
                new = {other for node in new for other in neighbours[node]} - reached
            group = [edge for edge in ungrouped if edge.sender in reached]
            ungrouped = [edge for edge in ungrouped if edge.sender not in reached]
            if len(group) > 1:
                for edge in group:
                    edge.ring = group[0].index
