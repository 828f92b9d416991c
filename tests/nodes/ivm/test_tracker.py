from dataclasses import replace

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.motion import matrix
from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm import pictures
from irispipe_nodes.ivm.tracker import Rotation, Tracker
from tests.nodes.ivm.scoring import CAMERA, SETTINGS, clip, error_deg_s, table

SIZE = CAMERA.width, CAMERA.height


def track(events, window_us=25_000, lens=None, **options):
    tracker = Tracker(lens or CAMERA.calibration(), *SIZE, **options)
    windows = bin_events(events, window_us) if isinstance(events, Events) else events
    return table(map(tracker.track, windows)), tracker


@pytest.fixture(scope="module")
def plain():
    return track(clip()[0])


@pytest.mark.parametrize(("degrees", "peak"), [(10, 50), (60, 250), (110, 500)])
def test_it_follows_and_trusts_a_turning_camera_through_any_lens(degrees, peak):
    camera = Simulator(**SETTINGS | {"field_of_view": degrees, "peak_deg_s": peak})
    events, truth = camera.record()
    rows, tracker = track(events, lens=camera.calibration())
    # Each axis counts by the flow that it makes: through a narrow lens, roll makes little.
    flow = np.linalg.norm(tracker.basis, axis=0).mean(axis=(1, 2))
    rows[:, 2:5] *= flow / flow.max()
    assert error_deg_s(rows, truth[:, :4] * [1e-6, *flow / flow.max()], 0.3) < 0.02 * peak
    assert not rows[0, 5]
    assert rows[12:, 5].mean() > 0.85
    view = camera.scene().view(matrix(truth[-1, 4:]))
    assert np.corrcoef(view.ravel(), tracker.intensity.ravel())[0, 1] > 0.6


def test_the_interpreter_gives_the_same_bits(plain):
    windows = list(bin_events(clip()[0], 25_000))[:4]
    np.testing.assert_array_equal(track(windows, machine=Interpreter)[0], plain[0][:4])


def test_flipping_polarity_negates_the_image_and_keeps_the_rotation(plain):
    events = clip()[0]
    rows, tracker = track(replace(events, p=1 - events.p))
    np.testing.assert_array_equal(rows, plain[0])
    np.testing.assert_array_equal(tracker.intensity, -plain[1].intensity)


def test_stretching_time_divides_the_rotation(plain):
    events = clip()[0]
    rows, _ = track(replace(events, t=4 * events.t), 100_000, longest_step_us=100_000)
    np.testing.assert_allclose(4 * rows[:-1, 2:5], plain[0][:-1, 2:5], atol=1e-9)


def test_unix_epoch_times_change_nothing(plain):
    events = clip()[0]
    rows, _ = track(replace(events, t=events.t + 1_700_000_000_000_001))
    np.testing.assert_array_equal(rows[:, 2:], plain[0][:, 2:])


def test_a_last_window_of_a_microsecond_gives_no_spike(plain):
    events = clip()[0]
    events = events[: events.t.searchsorted(events.t[0] + 500_000) + 1]
    rows, _ = track(replace(events, t=np.minimum(events.t, events.t[0] + 500_000)))
    assert rows[-1, 1] - rows[-1, 0] == 1
    np.testing.assert_allclose(rows[-1, 2:5], plain[0][20, 2:5], atol=0.5)


def test_empty_windows_give_an_untrusted_zero():
    events = clip()[0]
    rows, _ = track(replace(events, t=events.t + 100_000 * (events.t >= events.t[0] + 500_000)))
    assert not rows[20:24, 2:].any()
    assert rows[-8:, 5].all()


@pytest.mark.parametrize("loss", ["missing", "incomplete"])
def test_after_a_loss_nothing_is_trusted_until_it_locks_again(plain, loss):
    windows = list(bin_events(clip()[0], 25_000))
    windows[20:21] = [] if loss == "missing" else [replace(windows[20], complete=False)]
    rows, _ = track(windows)
    assert plain[0][19:23, 5].all()
    assert rows[19:22, 5].tolist() == [1, 0, 0]
    assert rows[-8:, 5].all()
    assert error_deg_s(rows, clip()[1]) < 8


def test_noise_and_a_small_moving_patch_are_not_trusted():
    noise, _ = Simulator(**SETTINGS | {"peak_deg_s": 0, "noise_hz": 30}).record()
    events = clip()[0]
    for still_camera in (noise, events[np.hypot(events.x - 40.0, events.y - 36.0) < 14]):
        assert not track(still_camera)[0][:, 5].any()


def test_hot_pixels_do_not_drag_the_estimate():
    events = clip()[0]
    t = np.arange(events.t[0], events.t[-1], 25)
    pixel = np.arange(len(t)) % 10
    both = Events.merge([events, Events(t, 12 + 8 * pixel, 12 + 5 * pixel, pixel % 2, *SIZE)])
    assert error_deg_s(track(both[both.t.argsort()])[0], clip()[1]) < 8


@pytest.mark.parametrize("kind", ["one event", "one pixel", "flash", "one edge", "unordered"])
def test_degenerate_input_gives_finite_results(kind):
    n = np.arange(1 if kind == "one event" else 200_000)
    t, x, y = {
        "flash": (n // 100_000 * 30_000, n % 100, n // 100 % 72),
        "one edge": (n // 2, n // 2000, n % 72),
        "unordered": (np.random.default_rng(0).integers(0, 90_000, len(n)), n % 97, n % 71),
    }.get(kind, (n // 2, 0 * n + 50, 0 * n + 30))
    rows, tracker = track(Events(t, x, y, 0 * n + 1, *SIZE))
    assert np.isfinite(rows).all()
    assert np.isfinite(tracker.intensity).all()
    assert not rows[:, 5].any()


def test_another_sensor_size_is_refused():
    with pytest.raises(InputError, match="101×72 sensor came to a model of 100×72"):
        track(replace(clip()[0], width=101))


def test_flow_to_the_right_is_red_and_pale_if_untrusted(plain):
    sure, unsure = (Rotation(0, 1, 0, -2, 0, trusted) for trusted in (True, False))
    red, green, blue = pictures.flow(plain[1], sure)[36, 50]
    assert red > 200
    assert max(green, blue) < 10
    assert pictures.flow(plain[1], unsure)[36, 50].min() > 150
