from irispipe_nodes.cpa.interpreter import Interpreter
from tests.benchmarks.cpa_numpy import assert_same_step, tracking


def test_the_benchmarks_numpy_baseline_is_still_the_metric_models_step():
    assert_same_step(tracking(100, 72, Interpreter))
