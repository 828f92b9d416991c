"""The flow-control state machine, under random schedules and crashes."""

from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from irispipe import Packet
from irispipe.edges.flow import END, MAX_MARKS_IN_FLIGHT, Inlet, Mark, Outlet
from irispipe.measure.counters import DELIVERED, DROPPED, MERGED, SENT, CounterLayout, CounterTable
from irispipe.planning.plan import EdgePlan
from tests.kit import Numbers

POLICIES = ["block", "drop-oldest", "drop-newest", "merge"]


class Edge:
    """Two ends with a slow wire between them. Packet n holds the number n, one or more times."""

    def __init__(self, policy, capacity, capacity_bytes=10**9):
        self.plan = EdgePlan(0, "a", "out", "b", "in", Numbers, capacity, capacity_bytes, policy)
        self.table = CounterTable(CounterLayout(0, 1, 0, []))
        self.outlet = Outlet(self.plan, self.table)
        self.inlet = Inlet(self.plan, self.table)
        self.wire, self.credits, self.taken = deque(), deque(), []
        self.outlet.transmit = self.wire.append
        self.put = 0

    def act(self, action, words=1):
        if action == "put" and not self.outlet.blocked:
            payload = Numbers(np.full(words, self.put))
            self.outlet.put(Packet(payload, "in", self.put, self.put, self.put, 0, 0), 8 * words)
            self.put += 1
        elif action == "mark" and not self.outlet.blocked:
            self.outlet.mark(Mark(self.put, self.put, 0))
        elif action == "carry" and self.wire:
            self.inlet.arrive(self.wire.popleft())
        elif action == "take" and self.inlet.queue:
            self.taken.append(self.inlet.queue[0])
            self.inlet.take()
            self.credits.append(self.inlet.taken)
        elif action == "credit" and self.credits:
            for _ in range(min(words, len(self.credits)) - 1):
                self.credits.popleft()
            self.outlet.credit(self.credits.popleft())

    def drain(self):
        while self.wire or self.inlet.queue or self.credits:
            for action in ("carry", "take", "credit"):
                self.act(action)

    def finish(self):
        self.drain()
        self.outlet.mark(Mark(END, 0, 0))
        assert not self.outlet.finished
        self.drain()
        assert self.outlet.finished

    def in_flight(self):
        return packets([*self.inlet.queue, *self.wire])

    def waiting(self):
        return [packet for entry in self.outlet.waiting for packet in entry.packets]

    def counters(self):
        sender, receiver = self.table.senders[0], self.table.receivers[0]
        return sender[SENT], receiver[DELIVERED], sender[DROPPED]


def packets(items):
    return [item for item in items if isinstance(item, Packet)]


def numbers(items):
    return [n for packet in packets(items) for n in dict.fromkeys(packet.payload.values.tolist())]


def check_bounds(edge):
    plan, flying = edge.plan, edge.in_flight()
    assert len(flying) <= (plan.capacity if plan.when_full == "block" else 1)
    assert len(flying) <= 1 or sum(p.payload.nbytes for p in flying) <= plan.capacity_bytes
    waiting = edge.waiting()
    if plan.when_full == "block":
        assert len(waiting) == edge.outlet.blocked
    elif not edge.outlet.blocked:
        assert len(edge.outlet.waiting) <= plan.capacity
        assert len(waiting) <= 1 or sum(p.payload.nbytes for p in waiting) <= plan.capacity_bytes
    assert not (plan.when_full.startswith("drop") and edge.outlet.blocked)


def check_order_and_gaps(items):
    """Numbers rise, each hole has a gap before it, and progress never passes undelivered data."""
    expected, warned, progress = 0, False, 0
    for item in items:
        if isinstance(item, Mark):
            warned |= item.gap
            assert warned or item.t_ns == END or item.t_ns <= expected
            progress = max(progress, item.t_ns)
        for n in numbers([item]):
            assert n >= max(expected, progress)
            assert (n > expected) == warned
            expected, warned = n + 1, False


ACTIONS = st.sampled_from(["put", "put", "mark", "carry", "take", "credit"])
SCHEDULES = st.lists(st.tuples(ACTIONS, st.integers(1, 9)), min_size=30, max_size=150)


@pytest.mark.parametrize("policy", POLICIES)
@settings(max_examples=80)
@given(SCHEDULES, st.integers(1, 5), st.sampled_from([8, 60, 10**9]), st.booleans())
def test_every_packet_is_accounted_for(policy, schedule, capacity, capacity_bytes, crash):
    edge = Edge(policy, capacity, capacity_bytes)
    for action, words in schedule:
        edge.act(action, words)
        check_bounds(edge)
    if not crash:
        edge.finish()
    delivered = numbers(edge.taken)
    lost = numbers(edge.in_flight() + edge.waiting())
    sent, counted_as_delivered, dropped = edge.counters()
    assert (sent, counted_as_delivered) == (edge.put, len(delivered))
    # The summary gives this remainder as `lost`. It must be what is really still on the edge.
    assert sent - counted_as_delivered - dropped == len(lost)
    assert len({*delivered, *lost}) == len(delivered) + len(lost)
    assert crash or not lost
    assert policy.startswith("drop") or not dropped
    check_order_and_gaps(edge.taken)


@pytest.mark.parametrize(
    ("policy", "kept"),
    [("drop-oldest", [0, 8, 9]), ("drop-newest", [0, 1, 2]), ("merge", list(range(10)))],
)
def test_policy_chooses_what_survives(policy, kept):
    edge = Edge(policy, capacity=2)
    for _ in range(10):
        edge.act("put")
    edge.finish()
    assert numbers(edge.taken) == kept
    assert len(packets(edge.taken)) == 3


def test_a_merged_packet_keeps_its_oldest_origin():
    edge = Edge("merge", capacity=1)
    for _ in range(5):
        edge.act("put")
    edge.finish()
    merged = packets(edge.taken)[1]
    assert (merged.origin_ns, merged.t_ns, merged.parts) == (1, 4, 4)


def test_a_merge_never_hides_a_gap():
    edge = Edge("merge", capacity=1)
    edge.act("put")
    edge.act("put")
    edge.outlet.mark(Mark(0, 0, 0, gap=True))
    edge.act("put")
    edge.finish()
    kinds = ["gap" if isinstance(i, Mark) else i.seq for i in edge.taken[:-1]]
    assert kinds == [0, 1, "gap", 2]


def test_progress_to_a_stalled_receiver_stays_bounded_and_arrives():
    edge = Edge("block", capacity=1)
    for t_ns in range(10_000):
        edge.outlet.mark(Mark(t_ns, t_ns, 0))
    assert len(edge.wire) == MAX_MARKS_IN_FLIGHT
    edge.drain()
    assert edge.inlet.progress_ns == 9_999
    assert edge.counters() == (0, 0, 0)


def test_a_credit_for_what_was_never_sent_is_refused():
    with pytest.raises(ValueError, match="credit of 1"):
        Edge("block", 1).outlet.credit(1)


def test_payloads_that_shrink_when_merged_never_block_on_bytes():
    class Sum(Numbers):
        @classmethod
        def merge(cls, parts):
            return cls(sum(part.values for part in parts))

    edge = Edge("merge", capacity=64, capacity_bytes=250)
    for n in range(100):
        edge.outlet.put(Packet(Sum(np.ones(10, int)), "in", n, n, n, 0, 0), 80)
        assert not edge.outlet.blocked
    edge.finish()
    assert sum(packet.payload.values[0] for packet in packets(edge.taken)) == 100
    assert edge.table.senders[0][MERGED] == 100 - len(packets(edge.taken))
