from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from irispipe import Graph, InputError
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.motion import matrix
from irispipe_nodes.dvs.scene import BLACK_LEVEL
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm.tracker import Tracker
from irispipe_nodes.picture import Picture
from tests.nodes.ivm.scoring import CAMERA, clip, error_deg_s, table

BIAS = np.array([0.06, -0.03, 0.02])
scene = cache(CAMERA.scene)


def gyro(axes=(1, 1, 1)):
    truth = clip()[1]
    rates = truth[:, 1:4] * axes + BIAS + np.random.default_rng(0).normal(0, 0.01, (len(truth), 3))
    return Imu(np.rint(truth[:, 0] * 1e6).astype(int), 0 * rates, rates)


def view(t_ms):
    return scene().view(matrix(clip()[1][t_ms, 4:]))


def frames(every_ms):
    lights = {t: 0.3 * np.exp(view(t)) - BLACK_LEVEL for t in range(0, 1000, every_ms)}
    return [Picture(1000 * t, np.uint8(np.rint(255 * x.clip(0, 1)))) for t, x in lights.items()]


def run(ports=("rotation",), **feeds):
    graph = Graph("ivm")
    for name, payloads in feeds.items():
        graph.feed(name, payloads)
    if "events" in feeds:
        graph.add("binner", "dvs.binner", input="events")
    inputs = ["binner" if name == "events" else name for name in feeds]
    graph.add("ivm", "ivm.worker", input=inputs, field_of_view=60)
    for port in {*ports, "intensity"}:
        graph.collect(f"ivm.{port}")
    return graph.run()


def test_the_bias_is_found_and_packets_change_nothing():
    events, samples = clip()[0], gyro()
    cuts = [0, *np.unique(np.random.default_rng(0).integers(1, 1000, 90)), 1001]
    parts = [
        Imu(samples.t_us[a:b], samples.acceleration_m_s2[a:b], samples.gyro_rad_s[a:b])
        for a, b in pairwise(cuts)
    ]
    whole = run(events=events, imu=samples, pictures=frames(40))
    cut = run(events=events.split(997), imu=parts, pictures=frames(40))
    rows = table(whole.outputs["ivm.rotation"])
    np.testing.assert_array_equal(rows, table(cut.outputs["ivm.rotation"]))
    pictures = ([p.pixels for p in result.outputs["ivm.intensity"]] for result in (whole, cut))
    np.testing.assert_array_equal(*pictures)
    results = whole.summary["nodes"]["ivm"]["results"]
    np.testing.assert_allclose(results["gyro_bias_rad_s"], BIAS, atol=0.015)
    assert results["contrast_threshold"] == pytest.approx(CAMERA.threshold, rel=0.2)
    assert error_deg_s(rows, clip()[1]) < 0.7
    assert not rows[0, 5]


def tracked(events, samples=None, pictures=()):
    tracker = Tracker(CAMERA.calibration(), CAMERA.width, CAMERA.height)
    if samples:
        tracker.gyro.add(samples)
    for picture in pictures:
        tracker.frames.add(picture)
    return table(map(tracker.track, bin_events(events, 25_000))), tracker


def test_a_gyro_of_known_bias_carries_on_in_the_dark_but_not_through_its_own_silence():
    events, samples = clip()[0], gyro()
    rates = np.where(abs(samples.t_us - 840_000)[:, None] < 40_000, np.nan, samples.gyro_rad_s)
    rows, _ = tracked(events[abs(events.t - 800_000) > 150_000], replace(samples, gyro_rad_s=rates))
    assert rows[27:31, 5].all()
    assert error_deg_s(rows[27:31], clip()[1], 0) < 1
    assert not rows[33:35, 5].any()


def test_a_gyro_with_other_axes_is_named_and_not_trusted():
    result = run(events=clip()[0], imu=gyro(axes=(-1, -1, 1)))
    assert "disagreed with the events" in str(result.summary)
    assert not table(result.outputs["ivm.rotation"])[10:, 5].any()


def test_frames_improve_the_picture_and_leave_the_rotation():
    (alone, without), (fused, both) = tracked(clip()[0]), tracked(clip()[0], pictures=frames(90))
    np.testing.assert_array_equal(alone, fused)
    worse, better = (np.std(0.2 * t.intensity - view(1000)) for t in (without, both))
    assert better < 0.5 * worse


@pytest.mark.parametrize("every_ms", [2, 20])
def test_frames_alone_give_the_rotation(every_ms):
    rows = table(run(pictures=frames(every_ms)).outputs["ivm.rotation"])
    assert rows[:, 5].mean() > 0.95
    assert error_deg_s(rows[rows[:, 5] > 0], clip()[1], 0) < 2


def test_unrelated_frames_are_not_trusted():
    shuffled = [replace(f, t_us=n) for n, f in enumerate(frames(100)[::3] + frames(100)[1::3])]
    assert not table(run(pictures=shuffled).outputs["ivm.rotation"])[:, 5].any()


def test_a_frame_of_another_size_and_a_gyro_without_events_are_refused():
    with pytest.raises(InputError, match="a 9×8 frame came to a model of 100×72"):
        tracked(clip()[0], pictures=[Picture(0, np.zeros((8, 9), np.uint8))])
    with pytest.raises(InputError, match="needs windows"):
        run(imu=gyro())
