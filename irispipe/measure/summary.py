"""Makes `summary.json` from a run's counters. `docs/measurement.md` defines each figure."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from irispipe.measure import board as words
from irispipe.measure.account import Account
from irispipe.measure.board import Board
from irispipe.plan import EdgePlan, NodePlan, Plan

FORMAT_VERSION = 1
Accounts = Mapping[str | None, Account]


def summarise(
    plan: Plan, board: Board, accounts: Accounts, status: str, error: dict[str, Any] | None
) -> dict[str, Any]:
    began = [node[words.BEGAN_NS] for node in board.nodes if node[words.BEGAN_NS]]
    ended = max(node[words.ENDED_NS] for node in board.nodes)
    edges = [_edge(plan, edge, board, accounts) for edge in plan.edges]
    return {
        "format_version": FORMAT_VERSION,
        "irispipe": version("irispipe"),
        "name": plan.deployment.name,
        "status": status,
        "error": error,
        "wall_s": max(ended - min(began), 0) / 1e9 if began else 0.0,
        "nodes": {name: _node(node, board, accounts) for name, node in plan.nodes.items()},
        "edges": edges,
        "paths": [_path(plan, path, board, edges) for path in board.path_latency],
    }


def _node(node: NodePlan, board: Board, accounts: Accounts) -> dict[str, Any]:
    counters = board.nodes[node.index]
    return {
        "type": node.type_name,
        "host": node.host,
        "process": node.process,
        "pid": None,
        "busy_s": counters[words.BUSY_NS] / 1e9,
        "blocked_s": counters[words.BLOCKED_NS] / 1e9,
        "restarts": [],
        "results": {},
        "warnings": [],
    } | accounts[node.host].nodes.get(node.name, {})


def _edge(plan: Plan, edge: EdgePlan, board: Board, accounts: Accounts) -> dict[str, Any]:
    sender, receiver = board.senders[edge.index], board.receivers[edge.index]
    sent, dropped, delivered = sender[words.SENT], sender[words.DROPPED], receiver[words.DELIVERED]
    near, far = plan.nodes[edge.receiver].host, plan.nodes[edge.sender].host
    exact = accounts[near].final and accounts[far].final
    if not exact:  # The last news of a lost host may be older than what came from it.
        sent = max(sent, delivered + dropped)
    return {
        "from": edge.sender,
        "to": edge.receiver,
        "from_port": edge.output,
        "to_port": edge.port,
        "when_full": "feedback" if edge.delay_ns else edge.when_full,
        "capacity": None if edge.delay_ns else edge.capacity,
        "sent": sent,
        "delivered": delivered,
        "dropped": dropped,
        "lost": sent - delivered - dropped,
        "merged": sender[words.MERGED],
        "exact": exact,
        "delivered_bytes": sender[words.DELIVERED_BYTES],
        "max_depth": max(sender[words.MOST_WAITING], receiver[words.MOST_QUEUED]),
        "window_us": round(sender[words.SPAN_US] / max(sent, 1), 3),
        "latency_us": board.edge_latency[edge.index].describe_us(),
        "clock_error_us": round(accounts[near].clock_error_ns.get(far or "", 0) / 1000, 3),
    }


def _path(
    plan: Plan, path: tuple[int, int], board: Board, edges: list[dict[str, Any]]
) -> dict[str, Any]:
    source, last = (list(plan.nodes.values())[index] for index in path)
    upstream = plan.ancestors(last.name)
    along = [
        edges[edge.index]
        for name in plan.nodes
        if name in upstream
        for edge in plan.edges_into(name)
        if source.index in plan.nodes[edge.sender].sources
    ]
    return {
        "from": source.name,
        "to": last.name,
        "packets": board.path_latency[path].count(),
        "under_saturation": not source.paced,
        "window_us": next((edge["window_us"] for edge in reversed(along) if edge["window_us"]), 0),
        "latency_us": board.path_latency[path].describe_us(),
        "clock_error_us": round(sum(edge["clock_error_us"] for edge in along), 3),
    }
