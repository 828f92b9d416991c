import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from irispipe import Graph, InputError, Packet, RunFailed
from irispipe_nodes.aer.bus import Bus
from irispipe_nodes.cpa.resources import assess
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm import paper
from irispipe_nodes.ivm.metric import ROTATION
from irispipe_nodes.ivm.timing import TimingCheck, is_saturated, is_thinned
from irispipe_nodes.ivm.tracker import Tracker
from irispipe_nodes.ivm.worker import Worker
from tests.nodes.ivm.scoring import CAMERA, SETTINGS, clip, error_deg_s, table

ROOT = Path(__file__).parents[3]


def pipeline(source=None, binner=(), moves=(), **settings):
    graph = Graph("ivm")
    if source is None:
        graph.add("camera", "dvs.simulator", **SETTINGS)
    else:
        graph.feed("camera", source)
    last = "camera"
    for name, keys in dict(moves).items():
        graph.add(name, f"dvs.{name}", input=last, **keys)
        last = name
    graph.add("binner", "dvs.binner", input=last, **dict(binner))
    graph.add("ivm", "ivm.worker", input="binner", **settings)
    graph.collect("ivm.axis" if settings.get("model") == "paper" else "ivm")
    return graph


@pytest.fixture
def calibration():
    lens = CAMERA.calibration()
    Path("calib.txt").write_text(f"{lens.fx!r} {lens.fy!r} {lens.cx} {lens.cy}")
    return "calib.txt"


def rotations(graph):
    return table(graph.run().outputs["ivm"])


def test_it_takes_the_calibration_of_the_simulator():
    result = pipeline().run()
    rows = table(result.outputs["ivm"])
    assert error_deg_s(rows, clip()[1]) < 5
    assert result.summary["nodes"]["ivm"]["results"] == {"windows": 40, "trusted": rows[:, 5].sum()}


@pytest.mark.parametrize(("window", "trusted"), [("1ms", True), ("500us", False)])
def test_nothing_is_trusted_behind_a_strict_noise_filter(window, trusted):
    node = pipeline(moves={"denoise": {"window": window}}).run().summary["nodes"]["ivm"]
    assert bool(node["results"]["trusted"]) == trusted
    assert any("dvs.denoise" in warning for warning in node["warnings"]) != trusted


def test_random_packets_give_the_same_rotations(calibration):
    events = clip()[0]
    cuts = [0, *np.sort(np.random.default_rng(0).integers(0, len(events), 200)), len(events)]
    packets = [events[start:stop] for start, stop in pairwise(cuts)]
    whole, cut = (pipeline(s, calibration=calibration).run() for s in (events, packets))
    np.testing.assert_array_equal(table(cut.outputs["ivm"]), table(whole.outputs["ivm"]))


def test_without_a_calibration_there_are_pictures_and_no_rotation():
    graph = pipeline(clip()[0])
    for port in ("intensity", "flow", "gradient"):
        graph.collect(f"ivm.{port}")
    result = graph.run()
    assert result.outputs["ivm"] == []
    assert "No rotation is given" in str(result.summary)
    for port, bands in {"intensity": (), "flow": (3,), "gradient": (3,)}.items():
        pictures = result.outputs[f"ivm.{port}"]
        assert [picture.pixels.shape for picture in pictures] == [(72, 100, *bands)] * 40
        assert pictures[-1].pixels.std() > 10


def test_a_gap_ends_trust_and_the_size_may_come_with_the_first_window():
    worker = Worker()
    worker.context.facts = worker.check({"bins": CAMERA.calibration().to_facts()})
    worker.context.connected = frozenset({"rotation", "intensity"})
    worker.start()
    trusted = []
    for number, window in enumerate(bin_events(clip()[0], 25_000)):
        if number == 20:
            worker.on_gap("bins")
        rotation, _ = worker.on_packet(Packet(window, "bins", number, 0, 0, 0, 0))
        trusted.append(rotation.trusted)
    assert trusted[19:22] == [True, False, False]
    assert all(trusted[-8:])


def test_a_calibration_of_another_sensor_is_refused_before_the_run():
    Path("vga.txt").write_text("500 500 320 240")
    with pytest.raises(InputError, match=r"vga\.txt.*640×480.*100×72"):
        pipeline(calibration="vga.txt").check()


@pytest.mark.parametrize(
    "binner",
    [
        {"window": "50ms", "step": "25ms"},
        {"count": 8000},
        {"count": 16_000, "count_step": 8000},
    ],
)
def test_sliding_windows_and_windows_by_count_take_each_moment_once(binner):
    rows = rotations(pipeline(clip()[0], binner, field_of_view=60))
    np.testing.assert_array_equal(rows[1:, 0], rows[:-1, 1])
    assert rows[rows[:, 0] > 400_000, 5].mean() > 0.95
    assert error_deg_s(rows[:-1], clip()[1]) < 2


@pytest.mark.parametrize("binner", [{"step": "500us"}, {"count": 100}])
def test_windows_with_too_little_motion_for_a_speed_are_named_and_not_trusted(binner):
    result = pipeline(clip()[0], binner, field_of_view=60).run(clock="virtual")
    assert "too little motion for a speed" in str(result.summary)
    assert not table(result.outputs["ivm"])[:, 5].any()


def test_short_windows_that_are_trusted_are_within_a_tenth():
    rows = rotations(pipeline(clip()[0], {"step": "2ms"}, field_of_view=60))[:-1]
    trusted = rows[rows[:, 5] > 0]
    assert 0.5 < len(trusted) / len(rows) < 0.9
    speed = np.linalg.norm(trusted[:, 2:5], axis=1).mean()
    assert error_deg_s(trusted, clip()[1]) < 0.1 * np.degrees(speed)


def in_ticks(events, tick_us):
    return replace(events, t=events.t // tick_us * tick_us)


def test_timestamps_in_whole_milliseconds_give_the_same_speed():
    rows = rotations(pipeline(in_ticks(clip()[0], 1000), field_of_view=60))
    assert rows[rows[:, 0] > 400_000, 5].mean() > 0.95
    assert error_deg_s(rows[:-1], clip()[1]) < 2


def test_a_full_bus_is_seen_through_coarse_timestamps():
    even = np.arange(75_000) // 3
    for tick_us in (1, 10, 100):
        assert is_saturated(even // tick_us * tick_us, 0, 25_000, tick_us)
        free = np.sort(np.random.default_rng(0).integers(0, 25_000, 75_000))
        assert not is_saturated(free // tick_us * tick_us, 0, 25_000, tick_us)
    assert not is_saturated(np.arange(0, 25_000, 100), 0, 25_000, 1)  # One hot pixel.


def test_a_full_bus_is_seen_behind_a_filter_but_a_rate_limit_is_not_taken_for_one():
    random = np.random.default_rng(0)
    even, free = np.arange(75_000) // 3, np.sort(random.integers(0, 25_000, 75_000))
    limited = even // 200 * 200 + even % 200 // 2  # A quota, used up in half of each 200 µs.
    kept = random.random(75_000) < 0.7
    assert not is_saturated(even[kept], 0, 25_000, 1)
    found = [is_thinned(t_us[kept], 0, 25_000, 1) for t_us in (even, free, limited)]
    assert found == [True, False, False]


@pytest.mark.parametrize(("rate_hz", "known"), [(130e3, False), (600e3, False), (2e6, True)])
def test_a_full_bus_is_seen_behind_a_filter_that_keeps_a_tenth(rate_hz, known):
    random = np.random.default_rng(0)
    for load, expected in ((3, 1), (0.3, 0)):
        offered = np.sort(random.integers(0, 500_000, int(load * rate_hz / 2)))
        t_us = Bus(rate_hz).carry(offered, tick_ns=1000)
        t_us = t_us[random.random(len(t_us)) < 0.1]
        check, found = TimingCheck(10_000, True, rate_hz if known else None), []
        for start in range(0, 500_000, 25_000):
            t = t_us[(t_us >= start) & (t_us < start + 25_000)]
            x, y = random.integers(0, 100, (2, len(t)))
            check.update(Events(t, x, y, x % 2, 100, 100), start, start + 25_000, 1)
            found.append(check.saturated)
        assert np.mean(found) == pytest.approx(expected, abs=0.11)


def test_a_hot_pixels_beat_is_not_taken_for_a_bus():
    t, check = np.arange(0, 25_000, 100), TimingCheck(10_000, True)
    check.update(Events(t, 0 * t, 0 * t, 0 * t, 100, 100), 0, 25_000, 0)
    assert not check.saturated


def test_motion_in_a_low_band_is_named_and_not_trusted():
    events = clip()[0]
    result = pipeline(events[abs(events.y - 35.5) < 14], field_of_view=60).run()
    assert "under half the view's height" in str(result.summary)
    assert not table(result.outputs["ivm"])[:, 5].any()


def test_behind_a_saturated_arbiter_only_right_speeds_are_trusted():
    graph = Graph("ivm").feed("camera", clip()[0])
    graph.add("bus", "aer.arbiter", input="camera", rate_hz=1.15 * len(clip()[0]))
    graph.add("binner", "dvs.binner", input="bus")
    graph.add("ivm", "ivm.worker", input="binner", field_of_view=60)
    graph.collect("ivm")
    result = graph.run()
    rows = table(result.outputs["ivm"])[:39]
    direct = rotations(pipeline(clip()[0], field_of_view=60))[:39]
    harm_deg_s = np.degrees(abs(rows - direct)[:, 2:5].max(axis=1))
    assert harm_deg_s[rows[:, 5] > 0].max() < 1.5 < 50 < harm_deg_s.max()
    assert "saturated bus" in str(result.summary)


def test_its_facts_give_the_size_of_its_pooled_pictures():
    sensor = {"width": 100, "height": 72, **CAMERA.calibration().to_facts()}
    facts = Worker(pool=3).check({"bins": sensor})
    assert (facts["width"], facts["height"], facts.get("calibration")) == (33, 24, None)


def test_planes_and_voxels_change_nothing():
    plain, dressed = (
        rotations(pipeline(clip()[0][:50_000], binner, field_of_view=60))
        for binner in ({}, {"planes": True, "voxels": 3})
    )
    np.testing.assert_array_equal(plain, dressed)


CROP = {"x": 0, "y": 0, "width": 40, "height": 30}
MOVES = {"crop": CROP, "flip": {"horizontal": True}, "downsample": {}}


@pytest.mark.parametrize("name", MOVES)
def test_a_calibration_goes_to_the_filter_that_moves_events_and_not_after_it(name, calibration):
    with pytest.raises(InputError, match=f"Give a calibration file to dvs.{name}"):
        pipeline(clip()[0], moves={name: MOVES[name]}, calibration=calibration).check()
    moves = {name: MOVES[name] | {"calibration": calibration}}
    pipeline(clip()[0], moves=moves).check()
    Path(calibration).write_text("90 90 80 60")
    with pytest.raises(InputError, match="about 160×120, but this one is 100×72"):
        pipeline(clip()[0], moves=moves).check()


def test_nothing_else_of_the_whole_sensor_is_taken_after_a_crop(calibration):
    with pytest.raises(InputError, match=r"moved by dvs\.crop"):
        pipeline(moves={"crop": CROP}, field_of_view=60).check()
    late = {"crop": CROP, "downsample": {"factor": 1, "calibration": calibration}}
    with pytest.raises(InputError, match="the first filter"):
        pipeline(moves=late).check()
    with pytest.raises(InputError, match="the frames were not"):
        Worker().check({"bins": {"moves": ["flip"], "unmoved": {}}, "frames": {}})


def test_a_crop_beside_the_centre_of_a_turned_and_shrunken_sensor_gives_the_rotation():
    moves = {
        "flip": {"horizontal": True, "vertical": True},
        "downsample": {},
        "crop": {"x": 0, "y": 4, "width": 100, "height": 72},
    }
    graph, omega = pipeline(moves=moves), np.array([0.5, 1, 0.3])
    wide = {"width": 420, "height": 160, "field_of_view": 90, "duration": "500ms"}
    for key, value in (wide | {"angular_velocity": omega.tolist()}).items():
        graph.set(f"camera.{key}", value)
    rows = rotations(graph)[-6:-1]
    assert rows[:, 5].all()
    np.testing.assert_allclose(rows[:, 2:5].mean(axis=0), omega * [-1, -1, 1], atol=0.03)


@pytest.mark.parametrize("model", ["metric", "paper"])
def test_in_virtual_time_each_instruction_takes_a_cycle(model):
    events, steps = clip()[0][:50_000], []
    windows = list(bin_events(events, 25_000))
    if model == "paper":
        cycles = len(windows) * paper.ITERATIONS * assess(paper.PAPER.program()).instructions
    else:
        tracker = Tracker(CAMERA.calibration(), CAMERA.width, CAMERA.height, model=ROTATION)
        for cpa in (tracker.cpa, tracker.egomotion.opening.cpa, tracker.egomotion.tracker.cpa):
            count = assess(cpa.program).instructions
            cpa.run = lambda run=cpa.run, count=count: steps.append(run() or count)
        table(map(tracker.track, windows))
        cycles = sum(steps)
    graph = pipeline(events, model=model, field_of_view=60, service={"clock": "10MHz"})
    assert graph.run(clock="virtual").summary["wall_s"] == pytest.approx(cycles / 10e6, rel=1e-3)


def test_the_paper_model_gives_an_axis_and_never_a_rotation():
    graph = pipeline(clip()[0], model="paper", field_of_view=60)
    graph.collect("ivm.rotation")
    with pytest.raises(RunFailed, match="no speed or sign"):
        graph.run()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"calibration": __file__, "field_of_view": 60}, "not both"),
        ({"camera": "cam0"}, "not given"),
        ({"model": "paper", "pool": 2}, "unpooled"),
        ({"pool": 5}, "by 1 to 4"),
    ],
)
def test_settings_that_conflict_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        pipeline(**settings).check()


def test_the_examples_in_the_docs_run():
    pages = ROOT / "docs/motion/ivm.md", ROOT / "docs/motion/ivm-model.md"
    text = "".join(page.read_text("utf-8") for page in pages)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(example, names)
    assert names["rotation"].trusted
    assert names["rotation"].wy == pytest.approx(1, abs=0.05)
    age = names["age"]
    assert age[:, -2].max() < 0.1
    assert age[:, 20].mean() == pytest.approx(0.5, abs=0.05)
