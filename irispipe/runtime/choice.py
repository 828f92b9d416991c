"""Chooses the input that a node is fed from next, in a way that can't deadlock.

A node waits for the input whose progress is furthest behind. A deadlock would be a ring of waits:
a node waits for an empty input, whose sender is blocked on a full edge, whose receiver waits for
another empty input, and so on. While every node passes on just the progress that it was given,
each such wait is for a strictly earlier time than the one before, so the ring can't close.

That fails once progress is *shifted*: a node has promised ahead of its input, has held progress
back or has ignored an input without stream time, or a source has restarted. Every edge downstream
is told. So where an awaited input and a full one lie on one ring of the graph, and either is
shifted, the node takes from the full one out of turn.
"""

from irispipe.edges.flow import END, Inlet
from irispipe.packet import NO_TIME


def choose(live: list[Inlet], in_time_order: bool) -> Inlet:
    """Pick the input furthest behind and, among equals, the one with the oldest item."""
    if not in_time_order:
        return min(live, key=_age_of_head)
    live = [inlet for inlet in live if not (inlet.lives and is_ahead(inlet, live))] or live
    behind = min((inlet.progress_ns for inlet in live if not inlet.untimed), default=END)
    due = [inlet for inlet in live if inlet.untimed or inlet.progress_ns == behind]
    chosen = min(due, key=_age_of_head)
    if not chosen.queue:
        for inlet in live:
            if inlet.full and any(_may_deadlock(inlet, awaited) for awaited in due):
                return inlet
    return chosen


def _age_of_head(inlet: Inlet) -> int:
    return inlet.queue[0].origin_ns if inlet.queue else END


def _may_deadlock(full: Inlet, awaited: Inlet) -> bool:
    return full.edge.ring == awaited.edge.ring and (full.shifted or awaited.shifted)


def joint_progress(live: list[Inlet]) -> int:
    return min((inlet.progress_ns for inlet in live if not inlet.untimed), default=NO_TIME)


def is_ahead(inlet: Inlet, live: list[Inlet]) -> bool:
    """Whether it has passed a source's restart that another input has yet to reach."""
    return any(
        source in other.edge.sources and other.lives.get(source, 0) < life
        for source, life in inlet.lives.items()
        for other in live
    )
