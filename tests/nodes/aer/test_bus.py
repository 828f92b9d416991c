from fractions import Fraction

import numpy as np
import pytest

from irispipe import freeze
from irispipe_nodes.aer.bus import Bus
from tests.nodes.iris.cutting import cut_at_random

EPOCH_NS = 1_800_000_000 * 10**9


def poisson(count, mean_gap):
    return np.random.default_rng(0).exponential(mean_gap, count).cumsum().astype(np.int64)


@pytest.mark.parametrize("rate_hz", [20e6, 13e6, 3e9, 1234567.891, 7])
@pytest.mark.parametrize("start_ns", [0, -(10**9), EPOCH_NS])
@pytest.mark.parametrize("tick_ns", [1, 1000])
def test_times_equal_exact_arithmetic(rate_hz, start_ns, tick_ns):
    t = freeze(poisson(500, 1.1e9 / rate_hz / tick_ns) + start_ns // tick_ns)
    service, free, crossed, waits = 10**9 / Fraction(str(rate_hz)), start_ns, [], []
    for arrival in (t * tick_ns).tolist():
        waits.append(max(free - arrival, 0))
        free = arrival + waits[-1] + service
        crossed.append(free // tick_ns)
    bus = Bus(rate_hz)
    assert bus.carry(t, tick_ns).tolist() == crossed
    assert bus.report()["wait_mean_ns"] == pytest.approx(float(sum(waits) / 500))
    assert bus.report()["wait_max_ns"] == pytest.approx(float(max(waits)))


@pytest.mark.parametrize("seed", range(3))
def test_packets_change_nothing(seed):
    t, whole, cut = freeze(poisson(5000, 80) + EPOCH_NS), Bus(13e6), Bus(13e6)
    parts = [cut.carry(part) for part in cut_at_random(t, seed)]
    assert np.array_equal(np.concatenate(parts), whole.carry(t))
    assert cut.report() == whole.report()


@pytest.mark.parametrize("load", [0.3, 0.8])
def test_poisson_arrivals_wait_as_in_an_m_d_1_queue(load):
    bus = Bus(1e5)
    bus.carry(freeze(poisson(1_000_000, 10_000 / load)))
    assert bus.report()["load"] == pytest.approx(load, rel=0.01)
    assert bus.report()["wait_mean_ns"] == pytest.approx(10_000 * load / (2 - 2 * load), rel=0.03)


def test_overload_shows_in_the_offered_load():
    bus = Bus(1e6)
    bus.carry(freeze(np.arange(10_000) * 250))
    assert bus.report()["load"] == 1
    assert bus.report()["offered_load"] == pytest.approx(4, rel=1e-3)


def test_an_idle_bus_reports_no_figures():
    assert Bus(1e6).report()["load"] is Bus(1e6).report()["wait_mean_ns"] is None
