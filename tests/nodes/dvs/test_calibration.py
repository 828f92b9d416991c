from pathlib import Path

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.dvs.calibration import Calibration

LENS = Calibration(199.5, 198.25, 132.0, 110.5, -0.37, 0.15, -3e-4, -8e-4, 0.01)
PLAIN = "199.5 198.25 132 110.5 -0.37 0.15 -3e-4 -0.0008 0.01"
NAMES = "fx fy cx cy k1 k2 p1 p2 k3"
PAIRS = list(zip(NAMES.split(), PLAIN.split(), strict=True))


def read(text):
    Path("calib.txt").write_bytes(text.encode())
    return Calibration.read("calib.txt")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        f"\ufeff# {NAMES}\r\n\r\n{PLAIN}  # fx is rough\r\n",
        f"DAVIS 240C calibration\n{NAMES.upper()}\n{PLAIN}\n".replace(" ", "\t"),
        f"{NAMES}\n{PLAIN}\n,,,\n".replace(" ", ","),
        PLAIN.replace(" ", ";").replace(".", ","),
        PLAIN.replace(".", ","),
        PLAIN.replace(" ", "\n"),
        "[" + PLAIN.replace(" ", ", ") + "]",
        ",".join(f'"{value}"' for value in PLAIN.replace(".", ",").split()),
        "\n".join(f"{name} = {value}" for name, value in reversed(PAIRS)),
        "\n".join(",".join(f'"{cell}"' for cell in row) for row in zip(*PAIRS[::-1], strict=True)),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_camera(text):
    assert read(text) == LENS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 numbers"),
        ("200 200 120", "3 numbers"),
        ("200 200 12O 90", "line 1 has '12o'"),
        ("200 0 120\n0 200 90\n0 0 1", "fy is 0"),
        ("fx fy cx\n1 2 3", "for the names"),
    ],
)
def test_a_wrong_file_is_refused(text, message):
    with pytest.raises(InputError, match=f"calib.txt: .*{message}"):
        read(text)


def test_normalised_coordinates_project_back_to_their_pixels():
    x, y = LENS.distort(*LENS.normalised(240, 180))
    assert np.allclose([y * LENS.fy + LENS.cy, x * LENS.fx + LENS.cx], np.mgrid[:180, :240])


def test_the_jacobian_is_the_derivative_of_the_distortion():
    point = np.array(LENS.normalised(240, 180))
    for axis, step in enumerate(1e-6 * np.eye(2)[..., None, None]):
        change = np.subtract(LENS.distort(*point + step), LENS.distort(*point - step))
        assert np.allclose(LENS.jacobian(*point)[:, axis], change / 2e-6, atol=1e-8)


def test_a_calibration_that_cannot_fit_the_sensor_is_refused():
    with pytest.raises(InputError, match="outside the 128×128 sensor"):
        LENS.normalised(128, 128)
    with pytest.raises(InputError, match="can't be undone"):
        Calibration(100, 100, 120, 90, k1=-1).normalised(240, 180)


def test_field_of_view_and_facts():
    camera = Calibration.from_field_of_view(90, 240, 180)
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx((120, 120, 119.5, 89.5))
    assert Calibration.from_facts({"width": 240, **LENS.to_facts()}) == LENS
    assert Calibration.from_facts({}) is None
