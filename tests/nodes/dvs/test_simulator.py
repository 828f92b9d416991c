from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from irispipe import InputError
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.motion import matrix
from irispipe_nodes.dvs.pixels import PixelArray, PixelModel
from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from tests.nodes.dvs.streams import rows

SMALL = {"width": 64, "height": 48, "duration": "200ms"}
IDEAL = {"mismatch": 0, "imbalance": 0, "refractory": "0us", "noise_hz": 0}


def ramp(model, rise, size=100):
    pixels = PixelArray(np.zeros((size, size)), model, np.random.default_rng(0))
    return Events.merge(
        [pixels.expose(np.full((size, size), rise * n / 10), 1000 * n) for n in range(1, 11)]
    )


def test_events_add_up_to_the_change_of_the_true_image():
    camera = Simulator(**SMALL, **IDEAL, peak_deg_s=300)
    (events, truth), scene = camera.record(), camera.scene()
    (total,) = bin_events(events, 10**6)
    change = scene.view(matrix(truth[-1, 4:])) - scene.view(np.eye(3))
    assert change.std() > 0.4
    assert np.abs(change - 0.2 * total.counts).max() < 0.2001
    assert (np.diff(events.t) >= 0).all()


def test_the_truth_is_what_a_gyro_reads():
    _, truth = Simulator(**SMALL, peak_deg_s=900).record()
    assert np.degrees(np.linalg.norm(truth[:, 1:4], axis=1).max()) == pytest.approx(900)
    rotation = np.eye(3)
    for t_us in np.arange(10, 200_000, 20):  # dR/dt = R [ω]×, in much finer steps.
        turn = np.cross(np.eye(3), [np.interp(t_us, truth[:, 0], w) * 2e-5 for w in truth.T[1:4]])
        rotation = rotation @ (np.eye(3) + turn + turn @ turn / 2)
    assert np.allclose(rotation, matrix(truth[-1, 4:]), atol=1e-6)


def test_an_edge_fires_each_pixel_when_geometry_says():
    """Positive ω_y moves the picture left, so a bright right half spreads leftwards."""
    Image.fromarray(np.repeat([[60] * 32 + [200] * 32], 48, axis=0).astype("u1")).save("edge.png")
    camera = Simulator(
        **SMALL, **IDEAL, photograph="edge.png", angular_velocity=[0, 2, 0], threshold=0.02
    )
    events, _ = camera.record()
    rays, _ = camera.calibration().normalised(64, 48)
    columns = range(13, 28)
    middles_s = [np.median(events.t[(events.x == x) & (events.y == 24)]) / 1e6 for x in columns]
    speed = np.polyfit(middles_s, -np.arctan(rays[24, columns]), 1)[0]
    assert speed == pytest.approx(2, rel=5e-4)
    assert events.p[np.isin(events.x, columns)].all()


def test_pixels_have_the_stated_flaws():
    def per_pixel(events):
        return np.bincount(events.y * 100 + events.x, minlength=10_000)

    flawed = PixelModel(refractory_us=0, noise_hz=0)
    on, off = (per_pixel(ramp(flawed, rise)) + 0.5 for rise in (10, -10))
    assert (10 / on).std() / (10 / on).mean() == pytest.approx(0.1, abs=0.005)
    assert ((10 / on).mean(), (10 / off).mean()) == pytest.approx((0.205, 0.195), abs=0.001)
    assert np.diff(ramp(PixelModel(noise_hz=0), 100, size=1).t).min() in range(100, 125)
    noise = ramp(PixelModel(noise_hz=100), 0)
    assert (len(noise), noise.p.sum()) == pytest.approx((10_000, 5000), rel=0.05)


def test_the_seed_decides_everything():
    first, again, other = (rows(Simulator(**SMALL, seed=seed).record()[0]) for seed in (1, 1, 2))
    assert first == again != other


def test_a_prescribed_motion_can_rest_and_start():
    motion = [[0.1, 0, 0, 0], [0.11, 1, 0, 0]]
    events, truth = Simulator(**SMALL, **IDEAL, angular_velocity=motion).record()
    assert 100_000 < events.t[0] < 120_000
    assert truth[105, 1:4] == pytest.approx([0.5, 0, 0])


def test_bad_settings_are_refused_before_the_run():
    Path("notes.png").write_text("no picture")
    with pytest.raises(InputError, match=r"notes\.png as a picture"):
        Simulator(photograph="notes.png").check({})
    for motion in ([1, 2], "fast", [[1, 0, 0, 0], [0, 0, 0, 0]], [0, 900, 0]):
        with pytest.raises(InputError, match="rad/s"):
            Simulator(angular_velocity=motion).check({})
