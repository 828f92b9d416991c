"""Notices that every node of a run waits for another, and names the waits.

Each process counts, in shared memory, the checks through which a node has done nothing but wait.
A process that is stopped, frozen or starved makes no checks, so it never seems to stand still.
"""

from collections.abc import Mapping

from irispipe.measure.board import AWAITED_EDGE, DELIVERED, DROPPED, IDLE_CHECKS, SENT, Board
from irispipe.planning.plan import EdgePlan, Plan
from irispipe.runtime.failure import Failure, name_nodes

CHECK_INTERVAL_S = 0.25
PATIENT_CHECKS = 8
PATIENT_CHECKS_ACROSS_HOSTS = 24
"""Longer than any cut in the network that a run survives."""


def describe_standstill(waits: Mapping[str, EdgePlan]) -> Failure:
    """`waits` has the edge that each stuck node waits on."""
    parts = [
        f"{name!r} for {'feedback' if edge.delay_ns else 'input'} from {edge.sender!r}"
        if name == edge.receiver
        else f"{name!r} for room on its edge to {edge.receiver!r}"
        for name, edge in waits.items()
    ]
    message = f"the run stands still, as {name_nodes(list(waits))} wait for each other"
    return Failure(f"{message}: {'; '.join(parts)}", list(waits))


class StandstillWatch:
    """The launcher's side: call `check` now and then with the counters of all hosts."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._patience = PATIENT_CHECKS_ACROSS_HOSTS if plan.hosts else PATIENT_CHECKS
        self._first: list[int] = []
        """Each node's count when all were first seen idle."""

    def check(self, board: Board) -> Failure | None:
        counts = [words[IDLE_CHECKS] for words in board.nodes]
        waits = {
            name: self._plan.edges[edge - 1]
            for name, node in self._plan.nodes.items()
            if (edge := board.nodes[node.index][AWAITED_EDGE])
        }
        awaited = (edge.index for name, edge in waits.items() if name == edge.receiver)
        if not (waits and all(counts)) or any(_in_transit(board, edge) for edge in awaited):
            self._first = []
            return None
        self._first = self._first or counts
        idle_checks = min(now - first for now, first in zip(counts, self._first, strict=True))
        if idle_checks < 0:
            self._first = counts
        return describe_standstill(waits) if idle_checks >= self._patience else None


def _in_transit(board: Board, edge: int) -> bool:
    sender = board.senders[edge]
    return bool(sender[SENT] > sender[DROPPED] + board.receivers[edge][DELIVERED])
