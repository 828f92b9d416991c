from irispipe_nodes.cpa.interpreter import Interpreter
from tests.benchmarks.cpa_numpy import assert_same_step, tracking


def test_the_benchmarks_numpy_baseline_is_still_the_metric_models_step():
    cpa = tracking(100, 72, Interpreter)
    # At rest, just started, and settled.
    for travel, speed in [(0, 0.01), (3, 1), (500, 5)]:
        cpa["travel"], cpa["omega"] = travel, [speed, -speed, speed]
        assert_same_step(cpa)
