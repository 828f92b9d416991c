import numpy as np

from irispipe import Graph
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.iris.firings import Firings


def arbitrate(payload, rate_hz):
    graph = Graph("bus")
    graph.feed("sensor", payload.split(2))
    graph.add("arbiter", "aer.arbiter", input="sensor", rate_hz=rate_hz)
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
    events, node = arbitrate(sent, 4e5)
    assert (events.t - epoch).tolist() == [2, 5, 7, 52]
    assert np.array_equal(events.to_structured()[["x", "p"]], sent.to_structured()[["x", "p"]])
    assert node["results"]["unordered"] == 1
