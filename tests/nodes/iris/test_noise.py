import numpy as np
import pytest

from irispipe import InputError, freeze
from irispipe_nodes.iris.noise import Noise
from irispipe_nodes.iris.sensor import Sensor

FLAT = freeze(np.full((2, 200, 200), 405, np.uint16))


def rebuilt(noise):
    sensor = Sensor(765, noise=noise)
    frames = sensor.expose(FLAT).split(FLAT[0].size)
    return [sensor.rebuild(f, n * sensor.exposure_ns).ravel() for n, f in enumerate(frames)]


def test_fixed_pattern_noise_stays_and_shot_noise_does_not():
    first, second = rebuilt(Noise(gain=0.02))
    assert np.array_equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((405, 405 * 0.02), rel=0.02)
    assert not np.array_equal(first, rebuilt(Noise(gain=0.02, seed=1))[0])
    first, second = rebuilt(Noise(electrons=400))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert ((405 / first).mean(), (405 / first).std()) == pytest.approx((1, 1 / 20), rel=0.02)


def test_low_bits_are_uniform_and_high_bits_are_kept():
    levels = np.rint(rebuilt(Noise(bits=6))).astype(int)
    assert (levels >> 4 == 405 >> 4).all()
    assert np.bincount(levels.ravel() & 15) == pytest.approx([5000] * 16, rel=0.06)
    assert np.mean(levels[0] == levels[1]) == pytest.approx(1 / 16, rel=0.1)
    assert (np.rint(rebuilt(Noise(bits=10))) == 405).all()


def test_levels_are_unsigned():
    with pytest.raises(InputError, match=r"Dataset\.from_arrays"):
        Sensor(255).expose(np.full((1, 2, 2), np.nan))
