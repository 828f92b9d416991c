from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.dvs.simulator import Simulator
from irispipe_nodes.dvs.windows import bin_events
from irispipe_nodes.ivm import paper
from tests.nodes.ivm.scoring import CAMERA

SIZE = WIDTH, HEIGHT = CAMERA.width, CAMERA.height  # Each size compiles afresh.
LENS = Calibration.from_field_of_view(60, *SIZE)


@cache
def windows(omega=(1, -0.3, 0.3), seed=0):
    camera = Simulator(
        width=WIDTH, height=HEIGHT, duration="300ms", angular_velocity=omega, seed=seed
    )
    return list(bin_events(camera.record()[0], 25_000))


def axes(model, bins):
    return np.array([(a.axis_x, a.axis_y, a.axis_z) for a in map(model.track, bins)])


def test_it_is_the_papers_network_with_a_larger_intensity_map(monkeypatch):
    monkeypatch.setattr(paper, "ITERATIONS", 8)
    model, window = paper.PaperModel(LENS, *SIZE), windows()[3]
    basis, flow, image = model.basis, model.flow.astype(float), np.zeros((HEIGHT + 1, WIDTH + 1))
    change = np.pad(window.counts, 1, "edge")
    change = change[:-2] + 2 * change[1:-1] + change[2:]
    change = (change[:, :-2] + 2 * change[:, 1:-1] + change[:, 2:]) / 16
    for _ in range(8):
        slope = np.array([np.diff(image, axis=1)[:-1], np.diff(image, axis=0)[:, :-1]])
        error = change + (flow * slope).sum(0)
        psi = -0.1 * error * flow / ((flow**2).sum(0) + 0.3)
        flow -= error * slope / ((slope**2).sum(0) + 0.01)
        fit = np.linalg.lstsq(np.moveaxis(basis, 1, -1).reshape(-1, 3), flow.ravel())[0]
        flow = np.einsum("ijyx,j->iyx", basis, fit)
        flow /= np.sqrt((flow**2).sum(0).mean())
        across, down = np.pad(psi, ((0, 0), (1, 1), (1, 1)))
        image -= 0.24 * (np.diff(across, axis=1)[1:] + np.diff(down, axis=0)[:, 1:])
    model.track(window)
    np.testing.assert_allclose(model.intensity, image[:-1, :-1], atol=1e-4)
    np.testing.assert_allclose(model.gradient, slope + psi, atol=1e-4)
    np.testing.assert_allclose(model.flow, flow, atol=1e-4)


def test_it_mostly_finds_the_direction_of_slow_flow():
    agreement = []
    for seed, omega in enumerate([(1, -0.3, 0.3), (0.5, 1, 0), (0, 0, 1.5), (-0.7, 0.7, 0)]):
        model = paper.PaperModel(LENS, *SIZE)
        rotations = [omega, *axes(model, windows(omega, seed))]
        flows = np.einsum("ijyx,nj->niyx", model.basis, rotations).reshape(len(rotations), -1)
        truth, *found = flows / np.linalg.norm(flows, axis=1, keepdims=True)
        agreement += [abs(flow @ truth) for flow in found]
    assert np.median(agreement) > 0.85


def test_its_output_shows_no_speed_and_no_sense():
    forwards = axes(paper.PaperModel(LENS, *SIZE), windows())
    np.testing.assert_allclose(np.linalg.norm(forwards, axis=1), 1)
    model = paper.PaperModel(LENS, *SIZE)
    model.cpa["R"] *= -1
    model.cpa["F"] *= -1
    np.testing.assert_array_equal(axes(model, windows()), forwards)


def test_an_empty_or_incomplete_window_gives_no_axis():
    bins = [Bin.of(Events.none(*SIZE), 0, 25_000), replace(windows()[1], complete=False)]
    assert not axes(paper.PaperModel(LENS, *SIZE), bins).any()


def test_hot_pixels_alone_give_finite_maps():
    counts = np.zeros(SIZE[::-1], np.int32)
    counts[0, 0], counts[20, 30] = 25_000, -1
    model = paper.PaperModel(LENS, *SIZE)
    assert np.isfinite(axes(model, [replace(windows()[0], counts=counts)] * 50)).all()
    assert np.isfinite(model.intensity).all()


def test_the_interpreter_gives_the_same_bits():
    slow, fast = paper.PaperModel(LENS, *SIZE, machine=Interpreter), paper.PaperModel(LENS, *SIZE)
    np.testing.assert_array_equal(axes(slow, windows()[:2]), axes(fast, windows()[:2]))
    np.testing.assert_array_equal(slow.intensity, fast.intensity)


def test_another_sensors_events_are_refused():
    with pytest.raises(InputError, match="32×32 sensor came to a model of 100×72"):
        paper.PaperModel(LENS, *SIZE).track(Bin.of(Events.none(32, 32), 0, 1))


def test_table_one_has_the_papers_totals_and_adds_up():
    *relations, total, maps, temporaries = paper.table_one()
    assert len(relations) == 7
    assert (total[1], maps[1] + temporaries[1]) == (222, 21)
    assert sum(ours for *_, ours in relations) == total[2]
