import numpy as np
import pytest

from irispipe import Graph, InputError, Packet
from irispipe_nodes.aer.arbiter import Arbiter
from irispipe_nodes.aer.policies import POLICIES
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.iris.firings import Firings


def arbitrate(payload, rate_hz, **settings):
    graph = Graph("bus")
    graph.feed("sensor", payload.split(2))
    graph.add("arbiter", "aer.arbiter", input="sensor", rate_hz=rate_hz, **settings)
    graph.collect("arbiter")
    result = graph.run()
    return type(payload).merge(result.outputs["arbiter"]), result.summary["nodes"]["arbiter"]


def test_firings_queue_in_nanoseconds():
    firings, node = arbitrate(Firings([0, 0, 0, 900], [3, 1, 2, 0], [0] * 4, 2, 2), 3e7)
    assert firings.t_ns.tolist() == [33, 66, 100, 933]
    assert firings.address.tolist() == [3, 1, 2, 0]
    assert node["results"]["wait_mean_ns"] == 25


def test_dvs_events_queue_in_microseconds_and_disorder_is_counted():
    epoch = 1_800_000_000 * 10**6
    sent = Events(np.array([0, 1, 0, 50]) + epoch, [0, 1, 2, 3], [0] * 4, [1, 0, 1, 1], 4, 1)
    events, node = arbitrate(sent, 4e5, ties="simultaneous")
    assert (events.t - epoch).tolist() == [2, 5, 7, 52]
    assert np.array_equal(events.to_structured()[["x", "p"]], sent.to_structured()[["x", "p"]])
    assert node["results"]["unordered"] == 1


@pytest.mark.parametrize("policy", ["fcfs", "scan"])
def test_a_bus_that_holds_dvs_events_back_warns(policy):
    sent = Events([0] * 4, [0, 1, 2, 3], [0] * 4, [1] * 4, 4, 1)
    assert not arbitrate(sent, 1e6, policy=policy)[1]["warnings"]
    assert "by up to 3.0 ms" in arbitrate(sent, 1e3, policy=policy)[1]["warnings"][0]


def saturate(packet_size, **settings):
    random, count = np.random.default_rng(0), 4000
    x, y, p = (random.integers(0, top, count) for top in (7, 5, 2))
    sent = Events(np.sort(random.integers(0, 20_000, count)) + 10**15, x, y, p, 7, 5)
    graph = Graph("saturated")
    graph.feed("sensor", sent.split(packet_size))
    graph.add("arbiter", "aer.arbiter", input="sensor", rate_hz=1e5, **settings)
    graph.add("binner", "dvs.binner", input="arbiter", window="1ms")
    result = graph.collect("arbiter").run()
    return sent, Events.merge(result.outputs["arbiter"]), result.summary["nodes"]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_saturated_bus_delays_and_drops_dvs_events(policy):
    queue = None if policy == "collide" else "pixel"
    sent, events, nodes = saturate(4000, policy=policy, queue=queue)
    results = nodes["arbiter"]["results"]
    assert results["dropped"] == len(sent) - len(events) > 1900
    assert np.diff(events.t).min() >= 10
    originals = sent.to_structured()
    for t, x, y, p in events.to_structured()[::10].tolist():
        assert originals["t"][(sent.x == x) & (sent.y == y) & (sent.p == p)].min() <= t - 10
    _, cut, cut_nodes = saturate(37, policy=policy, queue=queue)
    assert np.array_equal(cut.to_structured(), events.to_structured())
    assert cut_nodes["arbiter"]["results"] == results
    assert cut_nodes["binner"]["results"]["late"] == 0


def test_waiting_events_leave_before_a_gap():
    arbiter = Arbiter(policy="priority")
    arbiter.start()
    firings = Firings([0, 0], [1, 0], [0, 0], 2, 1)
    assert not list(arbiter.on_packet(Packet(firings, "events", 0, 0, 0, 0, 0)))
    assert [it.payload.address.tolist() for it in arbiter.on_gap("events")] == [[0, 1]]


def test_events_outside_the_sensor_are_counted():
    events, node = arbitrate(Events([0, 5], [9, 1], [0, 0], [1, 1], 2, 1), 1e6, queue=4)
    assert (events.x.tolist(), node["results"]["outside"]) == ([1], 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fifo": 8}, "add clock_hz"),
        ({"queue": "pixels"}, '"pixel" for one each'),
        ({"policy": "collide", "queue": 4}, "nothing waits"),
        ({"policy": "collide", "clock_hz": 1e6, "fifo": 4}, "drop"),
    ],
)
def test_settings_that_make_no_hardware_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Arbiter(**settings).check({})
