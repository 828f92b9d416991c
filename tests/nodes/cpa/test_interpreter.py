import numpy as np
import pytest

from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.cpa.tracing import clip, sqrt, trace, where

A = np.arange(12, dtype=np.float32).reshape(3, 4)


def evaluate(function):
    def part(r):
        r.out = function(r.a, r.k)

    cpa = Interpreter(trace([part], {"a": 1, "out": 1}, {"k": 1}), A.shape)
    cpa["a"], cpa["k"] = A, 2
    cpa.run()
    return cpa["out"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, k: (1 - a) * k / 4 + 8 / k, (1 - A) / 2 + 4),
        (lambda a, k: sqrt(abs(-a)), np.sqrt(A)),
        (lambda a, k: clip(a, k, 9), A.clip(2, 9)),
        (lambda a, k: where(a > 5, a, k) + (a < k), np.where(A > 5, A, 2) + (A < 2)),
        (lambda a, k: a - a.sum(), A - 66),
        (lambda a, k: a.shift(1, 0), A[:, [1, 2, 3, 3]]),
        (lambda a, k: a.shift(-2, 1), A[[1, 2, 2]][:, [0, 0, 0, 1]]),
        (lambda a, k: a.shift(0, -1, "zero"), np.vstack([np.zeros(4), A[:2]])),
        (lambda a, k: (a >= 3) & (a <= 5) | (a == 9), np.isin(A, [3, 4, 5, 9])),
        (lambda a, k: ~(a != k) + np.float32(2) * a**3, (A == 2) + 2 * A**3),
        (lambda a, k: (1 / (a * 0.0) > 0) + (1 / (a * -0.0) > 0), np.ones(A.shape)),
        (lambda a, k: 7, np.full(A.shape, 7)),
    ],
)
def test_instructions_mean_what_they_say(function, expected):
    np.testing.assert_array_equal(evaluate(function), expected)


def test_registers_keep_their_values_and_are_written_together():
    def swap(r):
        r.pair = r.pair[1], r.pair[0] + 1
        r.runs += 1

    cpa = Interpreter(trace([swap], {"pair": 2}, {"runs": 1}), (1, 1))
    cpa["pair"][0] = 10
    for _ in range(3):
        cpa.run()
    assert (cpa["pair"].ravel().tolist(), cpa["runs"]) == ([1, 12], 3)


def test_stepping_shows_every_register_as_it_changes():
    def part(r):
        r.pair = [where(r.pair[0] > 4, r.pair[1] + 1, r.pair[0]), r.pair[1]]

    cpa = Interpreter(trace([part], {"pair": 2}), A.shape)
    cpa["pair[0]"], cpa["pair[1]"] = A, 20
    for text, value in [
        ("%m0 = less 4, pair[0]", A > 4),
        ("%t0 = add pair[1], 1", A * 0 + 21),
        ("pair[0] = where %m0, %t0, pair[0]", np.where(A > 4, 21, A)),
    ]:
        step = cpa.step()
        assert str(step) == text
        np.testing.assert_array_equal(cpa[step.target], value)
    assert cpa.counter == 0
    with pytest.raises(KeyError, match="there are pair, %m0, %t0"):
        cpa["pair[2]"]


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (lambda r: max(r.a, 0), "can't branch"),
        (lambda r: r.b, "'b' is read before it is set"),
        (lambda r: setattr(r, "k", r.a), "can't hold a plane"),
        (lambda r: setattr(r, "a", [r.a, r.a]), "has 1 components, not 2"),
        (lambda r: r.a.shift(1, 0, "wrap"), "not 'wrap'"),
        (lambda r: r.a.shift(0.5, 0), "whole numbers"),
        (lambda r: r.a.shift(r.k, 0), "same for every cell"),
        (lambda r: r.a + A, "pass an array through a register"),
        (lambda r: r.a**0.5, "there is sqrt"),
        (lambda r: r.a + 1, "must assign it"),
        (lambda r: setattr(r, "A", r.a + 1), r"changes none of its registers .* it sets \['A'\]"),
    ],
)
def test_a_mistake_in_a_program_is_named(part, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        trace([part], {"a": 1}, {"k": 1})
