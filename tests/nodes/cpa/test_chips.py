import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.cpa.chips import Chip
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.cpa.tracing import trace, where

A = np.random.default_rng(0).normal(0, 3, (120, 100)).astype(np.float32)


def negate_four_times(r):
    r.out = r.a
    for _ in range(4):
        r.out = 0 - r.out


def shift_up(r):
    r.out = r.a + 1 + 1 + 1


def start(chip, part=negate_four_times, machine=Interpreter, **options):
    cpa = chip.simulate(trace([part], {"a": 1, "out": 1}), A.shape, machine=machine, **options)
    cpa["a"] = A
    return cpa


def result(cpa):
    cpa.run()
    return cpa["out"].copy()


@pytest.mark.parametrize("errors_in", ["instructions", "registers"])
def test_precision_and_range(errors_in):
    def held(**errors):
        return result(start(Chip(errors_in=errors_in, **errors)))

    np.testing.assert_array_equal(held(), A)
    np.testing.assert_array_equal(held(limit=4), A.clip(-4, 4))
    np.testing.assert_array_equal(held(limit=4, bits=5), np.round(A.clip(-4, 4) * 4) / 4)
    normal = abs(A) > 1e-4  # Half precision has 11 significant bits there. Ties may differ.
    assert (held(bits=11) == A.astype(np.float16))[normal].mean() > 0.999


@pytest.mark.parametrize(("errors_in", "times"), [("instructions", 3), ("registers", 1)])
def test_noise_and_bias_add_up_over_instructions_or_come_once(errors_in, times):
    error = result(start(Chip(noise=0.1, bias=0.5, errors_in=errors_in), shift_up)) - (A + 3)
    assert error.mean() == pytest.approx(0.5 * times, abs=0.005)
    assert error.std() == pytest.approx(0.1 * times**0.5, rel=0.02)


def test_a_bias_cancels_in_a_pair_of_negations():
    np.testing.assert_allclose(result(start(Chip(bias=0.5))), A, atol=1e-5)


def test_noise_is_unrelated_between_cells_runs_and_seeds_and_repeats_with_its_seed():
    chip = Chip(noise=1, errors_in="registers")
    cpa = start(chip)
    first, second, other = result(cpa) - A, result(cpa) - A, result(start(chip, seed=1)) - A
    planes = [first, second, other, np.roll(first, 1, 0), np.roll(first, 1, 1)]
    np.testing.assert_allclose(np.corrcoef([p.ravel() for p in planes]), np.eye(5), atol=0.035)
    assert (abs(first) > 2).mean() == pytest.approx(0.045, abs=0.008)
    np.testing.assert_array_equal(result(start(chip)) - A, first)


@pytest.mark.parametrize("errors_in", ["instructions", "registers"])
def test_masks_are_exact(errors_in):
    def part(r):
        r.out = ~(r.a > 1).shift(1, 0) & (r.a < 2)

    noisy = start(Chip(noise=1, bias=1, errors_in=errors_in), part)
    np.testing.assert_array_equal(result(noisy), result(start(Chip(), part)))


def test_the_compiler_makes_the_same_errors():
    def part(r):
        r.out = where(r.a > 0, r.out.shift(1, 1), r.a * r.a - r.a.sum() / A.size)

    chip = Chip(limit=10, bits=7, noise=0.2, bias=-0.1)
    reference = start(chip, part, seed=3)
    compiled = chip.simulate(trace([part], {"a": 1, "out": 1}), A.shape, seed=3)
    compiled["a"] = A
    for _ in range(3):
        np.testing.assert_array_equal(result(compiled), result(reference))


def test_the_size_of_an_error_does_not_change_the_code():
    first, second = (start(Chip(bits=n, limit=n, noise=n, bias=n)).program for n in (3, 9))
    assert first == second


@pytest.mark.parametrize(
    "bad",
    [{"bits": 0}, {"bits": 24}, {"bits": 7.5}, {"limit": 0}, {"noise": -1}, {"bias": np.nan},
     {"clock_hz": 0}, {"registers": -1}, {"cycles": {"add": 0}}, {"errors_in": "all"}],
)  # fmt: skip
def test_an_impossible_chip_is_refused(bad):
    with pytest.raises(InputError, match=f"chip's {next(iter(bad))} must be"):
        Chip(**bad)


def test_a_misspelt_operation_is_refused():
    with pytest.raises(InputError, match="'divide' is not one of the operations: add"):
        Chip(lacks=("divide",))
