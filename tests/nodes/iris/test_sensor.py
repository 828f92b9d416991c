import numpy as np
import pytest

from irispipe_nodes.datasets.dataset import Dataset
from irispipe_nodes.iris.firings import Firings
from irispipe_nodes.iris.sensor import Sensor
from tests.nodes.iris.cutting import cut_at_random


def levels(images):
    return Dataset.from_arrays(images, np.zeros(len(images))).images


def test_time_is_inverse_to_light_and_dim_pixels_are_flushed_in_address_order():
    sensor = Sensor(white=200, exposure_ns=10_000, white_ns=100)
    firings = sensor.expose(levels([[[0, 50, 200], [2, 50, 100]]] * 2), 7, start_ns=2**61 + 1)
    assert firings.address.tolist() == [2, 5, 1, 4, 0, 3] * 2
    delays = [100, 200, 400, 400, 10_000, 10_000]
    assert (firings.t_ns - (2**61 + 1)).tolist() == delays + [t + 10_000 for t in delays]
    assert firings.frame.tolist() == [7] * 6 + [8] * 6
    assert (firings.width, firings.height) == (3, 2)


@pytest.mark.parametrize("white", [2, 765, 1024, 65_535, 2**24 - 1])
def test_order_is_a_stable_sort_at_any_depth(white):
    images = levels(np.random.default_rng(white).integers(0, white + 1, (3, 40, 50)))
    sensor = Sensor(white, exposure_ns=2**30, white_ns=10)
    order = np.argsort(-images.reshape(3, -1).astype(int), kind="stable")
    firings = sensor.expose(images)
    assert np.array_equal(firings.address, order.ravel())
    assert np.array_equal(sensor.ranks(images), order.argsort())
    assert (np.diff(firings.t_ns) >= 0).all()


def test_merge_undoes_cutting():
    whole = Sensor(255).expose(levels(np.random.default_rng(0).integers(0, 256, (5, 6, 7))))
    np.testing.assert_equal(vars(Firings.merge(cut_at_random(whole, 0))), vars(whole))


def test_firings_must_agree():
    with pytest.raises(ValueError, match="address 6 is outside a 3×2"):
        Firings([0], [6], [0], 3, 2)
    with pytest.raises(ValueError, match="one length"):
        Firings([0, 1], [0], [0], 3, 2)
