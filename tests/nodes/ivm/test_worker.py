import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from irispipe import Graph, InputError, Packet, RunFailed
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm.worker import Worker
from tests.nodes.ivm.scoring import CAMERA, SETTINGS, clip, error_deg_s, read_rotations, table

ROOT = Path(__file__).parents[3]


def pipeline(source=None, **settings):
    graph = Graph("ivm")
    if source is None:
        graph.add("camera", "dvs.simulator", **SETTINGS)
    else:
        graph.feed("camera", source)
    graph.add("binner", "dvs.binner", input="camera")
    graph.add("ivm", "ivm.worker", input="binner", **settings)
    graph.collect("ivm")
    return graph


def test_it_takes_the_calibration_of_the_simulator():
    result = pipeline().run()
    rows = table(result.outputs["ivm"])
    assert error_deg_s(rows, clip()[1]) < 5
    assert result.summary["nodes"]["ivm"]["results"] == {"windows": 40, "trusted": rows[:, 5].sum()}


def test_random_packets_give_the_same_rotations():
    lens, events = CAMERA.calibration(), clip()[0]
    Path("calib.txt").write_text(f"{lens.fx!r} {lens.fy!r} {lens.cx} {lens.cy}")
    cuts = [0, *np.sort(np.random.default_rng(0).integers(0, len(events), 200)), len(events)]
    packets = [events[start:stop] for start, stop in pairwise(cuts)]
    whole, cut = (pipeline(s, calibration="calib.txt").run() for s in (events, packets))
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


def test_the_deployments_give_the_same_files():
    runs = []
    for name in ("ivm", "ivm-processes"):
        graph = Graph.load(ROOT / "deployments" / f"{name}.toml")
        graph.set("camera.duration", "1s")
        out = graph.run(out=name).out
        files = [*out.glob("*.csv"), *out.glob("*/*.png")]
        runs.append({path.relative_to(out): path.read_bytes() for path in files})
    assert len(runs[0]) == 3 + 3 * 10
    assert runs[0] == runs[1]
    truth = np.loadtxt(out / "truth.csv", delimiter=",", skiprows=1)[:, :4] / [1e6, 1, 1, 1]
    assert error_deg_s(read_rotations(out / "rotation.csv"), truth) < 1.5


def test_the_paper_model_gives_an_axis_and_never_a_rotation():
    with pytest.raises(RunFailed, match="no speed or sign"):
        pipeline(clip()[0], model="paper", field_of_view=60).run()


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
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("ivm.md", "ivm-model.md"))
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(example, names)
    assert names["rotation"].trusted
    assert names["rotation"].wy == pytest.approx(1, abs=0.05)
    age = names["age"]
    assert age[:, -2].max() < 0.1
    assert age[:, 20].mean() == pytest.approx(0.5, abs=0.05)
