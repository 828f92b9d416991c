from dataclasses import replace

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.cpa.tracing import trace
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.ivm import metric
from irispipe_nodes.ivm.geometry import choose_pool, flow_basis
from irispipe_nodes.ivm.model import Model

Y, X = np.mgrid[:32, :40].astype(np.float32)
LENS = Calibration(199, 198, 132, 110, -0.37, 0.15, -3e-4, -8e-4)


def moved(image, basis, theta):
    def keep(r):
        r.I = r.A

    cpa = Interpreter(trace([metric.move_image, keep], metric.PLANES, metric.SCALARS), X.shape)
    cpa["I"], cpa["B"], cpa["owed"] = image, basis.reshape(6, *X.shape), theta
    cpa.run()
    return cpa["I"]


@pytest.mark.parametrize(
    "image", [lambda x, y: 2 * x - 3 * y, lambda x, y: (x / 9 - 2) ** 4 + x * (y / 9) ** 3]
)
def test_advection_is_exact_for_a_ramp_and_up_to_quartics(image):
    uniform = np.eye(2, 3)[..., None, None] + 0 * X
    result = moved(image(X, Y), uniform, [0.4, -0.7, 0])
    np.testing.assert_allclose(result[3:-3, 3:-3], image(X - 0.4, Y + 0.7)[3:-3, 3:-3], atol=1e-3)


@pytest.mark.parametrize(("theta", "spot"), [([0, 0.02, 0], (16, 19)), ([0.02, 0, 0], (17, 20))])
def test_turning_about_y_moves_the_picture_left_and_about_x_down(theta, spot):
    image = 1.0 * (X == 20) * (Y == 16)
    result = moved(image, flow_basis(Calibration(50, 50, 20, 16), 40, 32), theta)
    assert result[spot] == pytest.approx(1, abs=0.01)


def test_the_flow_basis_is_how_rays_move_through_a_distorting_lens():
    theta = np.array([1, -2, 3]) * 1e-7
    x, y = LENS.normalised(240, 180)
    rays = np.stack([x, y, np.ones_like(x)], axis=-1)
    rays -= np.cross(theta, rays)
    after = LENS.distort(rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2])
    flow = np.subtract(after, LENS.distort(x, y)) * np.reshape([LENS.fx, LENS.fy], (2, 1, 1))
    predicted = np.einsum("ijyx,j->iyx", flow_basis(LENS, 240, 180), theta)
    np.testing.assert_allclose(predicted, flow, atol=1e-9)


@pytest.mark.parametrize(
    ("lens", "size", "message"),
    [
        (LENS, (640, 480), "suits a sensor of about 264×220"),
        (LENS, (346, 260), "suits a sensor of about 264×220"),
        (replace(LENS, size=(240, 180)), (260, 200), "is for a 240×180 sensor"),
        (LENS, (128, 128), "this one is 128×128"),
        (Calibration(200, 200, 120, 90), (346, 260), "about 240×180"),
        (Calibration(4.5, 4.5, 120, 90), (240, 180), "in pixels"),
        (Calibration(200, 20, 120, 90), (240, 180), "in the order"),
        (Calibration(10, 10, 4, 4), (8, 8), "16 pixels or more"),
    ],
)
def test_a_calibration_that_does_not_fit_is_refused(lens, size, message):
    with pytest.raises(InputError, match=message):
        flow_basis(lens, *size)


def test_a_calibration_that_states_its_size_may_be_far_off_centre():
    assert flow_basis(replace(LENS, size=(346, 260), k1=0, k2=0), 346, 260).shape[2:] == (260, 346)


def test_large_sensors_are_pooled_by_default():
    sizes = (346, 260), (640, 480), (1280, 720), (8192, 32)
    assert [choose_pool(*size, None) for size in sizes] == [1, 3, 4, 2]
    with pytest.raises(InputError, match="by 1 to 11, not 12"):
        choose_pool(240, 180, 12)


def test_a_model_cannot_take_the_name_of_another_map():
    with pytest.raises(ValueError, match="both models declare 'P'"):
        metric.METRIC + Model((), {"P": 1})
