from itertools import pairwise

import numpy as np
import pytest

from irispipe import InputError, freeze
from irispipe_nodes.aer.bus import Bus
from irispipe_nodes.aer.link import Design, Link, Receiver
from irispipe_nodes.aer.policies import POLICIES
from tests.nodes.aer.reference import simulate

EPOCH_NS = 1_800_000_000 * 10**9


def traffic(count, load, pixels, service_ns=1000, seed=0):
    """Poisson arrivals at random addresses, in ten frames."""
    random = np.random.default_rng(seed)
    t_ns = random.exponential(service_ns / load, count).cumsum().astype(np.int64)
    frames = (np.arange(count) * 10 // count).astype(np.uint32)
    return freeze(t_ns), freeze(random.integers(0, pixels, count, np.uint32)), freeze(frames)


def carry(link, events, pieces=1, seed=0):
    """Feed events in random pieces, with random progress between them."""
    random, t_ns, parts = np.random.default_rng(seed), events[0], []
    for start, stop in pairwise([0, *np.sort(random.integers(0, len(t_ns), pieces - 1)), None]):
        parts.append(link.offer(*(column[start:stop] for column in events)))
        if stop and random.random() < 0.5:
            parts.append(link.advance(int(random.integers(t_ns[stop - 1], t_ns[stop] + 1))))
    while link.waiting:
        parts.append(link.drain(len(t_ns) // pieces + 1))
    columns = zip(*(part[:4] for part in parts), strict=True)
    return [np.concatenate(column) for column in columns if column[0] is not None]


def count_inversions(values):
    """Count the pairs that are out of order, by halves as in a merge sort."""
    if len(values) < 200:
        return np.triu(values[:, None] > values).sum()
    early, late = np.array_split(values, 2)
    across = np.searchsorted(np.sort(late), early).sum()
    return across + count_inversions(early) + count_inversions(late)


def figures(load, count=400_000, size=(16, 16), **design):
    link = Link(Design(1e6, **design), *size)
    carry(link, traffic(count, load, size[0] * size[1]))
    return link.report()


CASES = {
    "plain": {},
    "short queue": {"queue": 3},
    "one per pixel": {"queue": "pixel"},
    "stalling": {"receiver": Receiver(1e9, 7, 20, fifo=2)},
    "dropping": {"receiver": Receiver(1e9, 7, 20, fifo=2, when_fifo_full="drop")},
    "reset": {"queue": "pixel"},
}


@pytest.mark.parametrize(
    ("policy", "case"), [(p, c) for p in POLICIES for c in CASES if p != "collide" or c == "plain"]
)
@pytest.mark.parametrize("load", [0.4, 1.5])
def test_any_cutting_gives_what_a_model_stepped_by_the_nanosecond_does(policy, case, load):
    design, events = Design(2e8, policy, **CASES[case]), traffic(1500, load, 24, service_ns=5)
    rows = list(zip(*(column.tolist() for column in events), strict=True))
    wanted, counts = simulate(rows, design, 6, 24, case == "reset")
    reports = []
    for pieces in (1, 200):
        link = Link(design, 6, 4, resets=case == "reset")
        assert list(zip(*carry(link, events, pieces), strict=True)) == wanted
        reports.append(report := link.report())
        assert {name: report[name] for name in counts} == counts
        assert report["delivered"] == len(wanted)
        assert report["delivered"] + report["dropped"] + report["withdrawn"] == len(rows)
    assert reports[0] == reports[1]


@pytest.mark.parametrize("policy", ["priority", "round-robin", "rows", "scan"])
@pytest.mark.parametrize("count", [50, 150_000])
def test_a_burst_on_a_large_sensor_leaves_in_address_order(policy, count):
    _, address, _ = traffic(count, 1, 1280 * 720)
    address = freeze(np.random.default_rng(0).permutation(np.unique(address)))
    zeros, link = freeze(np.zeros(len(address), np.int64)), Link(Design(policy=policy), 1280, 720)
    _, sent, _ = carry(link, (zeros, address, freeze(zeros.astype(np.uint32))), pieces=20)
    assert np.array_equal(sent, np.sort(address))
    assert link.report()["inversions"] == count_inversions(address)


def test_a_long_backlog_leaves_by_address_and_then_by_age():
    _, address, _ = traffic(100_000, 1, 5000)
    zeros, numbers = np.zeros(len(address), np.int64), np.arange(len(address), dtype=np.uint32)
    link = Link(Design(policy="priority"), 100, 50)
    _, _, sent = carry(link, (freeze(zeros), address, freeze(numbers)), pieces=20)
    assert np.array_equal(sent, address.argsort(kind="stable"))


def test_a_frame_s_losses_are_remembered_while_many_later_frames_come_and_go():
    """Pixel 1 fires twice in frame 0, and then starves while pixel 0 keeps the bus."""
    frames = np.arange(1000).repeat(2)
    rows = [(0, 1, 0)] * 2 + [(50 * frame, 0, frame) for frame in frames]
    t_ns, address, tag = np.transpose(rows)
    events = freeze(t_ns.copy()), freeze(address.astype("u4")), freeze(tag.astype("u4"))
    link = Link(Design(policy="priority", queue="pixel"), 2, 1)
    _, _, sent, lost = carry(link, events, pieces=100)
    assert (sent.tolist(), lost.tolist()) == ([*range(1000), 0], [2, *[1] * 999, 2])


@pytest.mark.parametrize("rate_hz", [20e6, 13e6, 3e9, 7])
def test_first_come_first_served_equals_the_simple_bus(rate_hz):
    t_ns, *rest = traffic(3000, 0.9, 9, service_ns=1e9 / rate_hz)
    t_ns, bus, link = freeze(t_ns + EPOCH_NS), Bus(rate_hz), Link(Design(rate_hz), 3, 3)
    assert np.array_equal(carry(link, (t_ns, *rest), 30)[0], bus.carry(t_ns))
    assert {name: link.report()[name] for name in bus.report()} == pytest.approx(bus.report())


@pytest.mark.parametrize("policy", ["fcfs", "priority", "round-robin"])
@pytest.mark.parametrize("load", [0.3, 0.7])
def test_a_bus_that_never_idles_has_the_mean_wait_of_m_d_1(policy, load):
    report = figures(load, policy=policy)
    assert report["wait_mean_ns"] == pytest.approx(1000 * load / (2 - 2 * load), rel=0.03)
    assert report["load"] == pytest.approx(load, rel=0.01)
    assert (report["inversions"] > 0) == (policy != "fcfs")


def test_fixed_priority_follows_cobham_s_formula():
    t_ns, address, _ = traffic(400_000, 0.8, 2)
    numbers = freeze(np.arange(len(t_ns), dtype=np.uint32))
    crossed, sent, number = carry(Link(Design(1e6, "priority"), 2, 1), (t_ns, address, numbers))
    wait = crossed - 1000 - t_ns[number]
    assert wait[sent == 0].mean() == pytest.approx(400 / (1 - 0.4), rel=0.03)
    assert wait[sent == 1].mean() == pytest.approx(400 / ((1 - 0.4) * (1 - 0.8)), rel=0.05)


@pytest.mark.parametrize("load", [0.1, 0.5, 1.5])
def test_collisions_follow_aloha(load):
    assert figures(load, policy="collide")["load"] == pytest.approx(load * np.exp(-2 * load), 0.02)


@pytest.mark.parametrize("load", [0.5, 2])
def test_short_queues_lose_what_erlang_and_m_d_1_k_say(load):
    assert figures(load, queue=0)["loss"] == pytest.approx(load / (1 + load), rel=0.02)
    assert figures(load, queue=1)["loss"] == pytest.approx(1 - 1 / (np.exp(-load) + load), rel=0.03)


@pytest.mark.parametrize("load", [0.01, 0.5])
def test_a_scanner_waits_half_a_round_at_low_load(load):
    wait_ns = figures(load, policy="scan")["wait_mean_ns"]
    assert wait_ns == pytest.approx(256 * 1000 / 2 / (1 - load), rel=0.02)


def test_row_bursts_get_cheaper_as_the_load_rises():
    light, heavy = (figures(load, policy="rows") for load in (0.01, 0.9))
    assert light["load"] / light["offered_load"] == pytest.approx(2, rel=0.01)
    assert 1 < heavy["load"] / heavy["offered_load"] < 1.12


def test_a_slow_receiver_fills_its_fifo_with_the_difference():
    burst = freeze(np.zeros(1000, np.int64)), *[freeze(np.zeros(1000, np.uint32))] * 2

    def report(*receiver):
        link = Link(Design(20e6, receiver=Receiver(40e6, *receiver)), 1, 1)
        return int(carry(link, burst)[0][-1]), link.report()

    assert report(2)[1]["fifo_peak"] == 0
    assert report(4)[1]["fifo_peak"] == 500
    assert report(4, 40)[0] == 50 + 1000 * 100 + 1000
    (last_ns, stalled), (_, dropped) = report(4, 0, 8), report(4, 0, 8, "drop")
    assert (last_ns, stalled["fifo_peak"], stalled["dropped"]) == (report(4)[0], 8, 0)
    assert stalled["stalled_ns"] == pytest.approx(50_000, rel=0.02)
    assert dropped["fifo_full"] == 492


def test_what_is_past_the_limits_is_refused():
    nothing = freeze(np.zeros(2, np.uint32))
    with pytest.raises(InputError, match="days from the first event"):
        Link(Design(), 1, 1).offer(freeze(np.array([0, EPOCH_NS])), nothing, nothing)
    with pytest.raises(ValueError, match="on the sensor"):
        Link(Design(), 1, 1).offer(freeze(np.array([0, 1])), freeze(nothing + 1), nothing)
    with pytest.raises(InputError, match="8192×8192"):
        Link(Design(), 8192, 8192)
