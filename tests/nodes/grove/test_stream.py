import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.datasets.dataset import Dataset
from irispipe_nodes.grove.model import Model
from irispipe_nodes.grove.stream import FrameReader
from irispipe_nodes.iris.firings import Firings
from irispipe_nodes.iris.sensor import Sensor
from irispipe_nodes.iris.verdicts import NO_LABEL, Verdicts
from tests.nodes.grove import reference
from tests.nodes.iris.cutting import cut_at_random

PIXELS = 120
GAP = None


def scene(classes=3, ferns=10, tests=4, frames=100, **options):
    """Few gray levels and random labels, so that pixels and votes often tie."""
    images = np.random.default_rng(classes).integers(0, 5, (frames, 10, 12))
    data = Dataset.from_arrays(images, np.arange(frames) % classes * 10)
    model = Model.train(data, "paper", ferns=ferns, tests=tests, **options)
    return images, model, Sensor(data.white).expose(data.images)


def read(model, packets):
    reader = FrameReader(model)
    parts = [reader.note_gap() if packet is GAP else reader.read(packet) for packet in packets]
    return Verdicts.merge([part for part in (*parts, reader.end()) if part])


@pytest.mark.parametrize("options", [{}, {"forest": True}, {"rule": "bayes", "sampling": "brief"}])
@pytest.mark.parametrize("shape", [(2, 10, 4), (3, 15, 4), (10, 1, 1), (7, 3, 16), (5, 60, 1)])
def test_streaming_equals_direct_evaluation_for_any_packets(shape, options):
    images, model, firings = scene(*shape, **options)
    whole = read(model, [firings])
    grove = model.classifier
    assert np.array_equal(whole.label, 10 * reference.classify(images, grove.pairs, grove.outputs))
    assert whole.complete.all()
    for seed in range(3):
        cut = read(model, cut_at_random(firings, seed, pieces=300))
        np.testing.assert_equal(vars(cut), vars(whole))


@pytest.mark.parametrize("ferns", [10, 11])
def test_two_classes_exit_on_the_very_address_that_algorithm_1_does(ferns):
    _, model, firings = scene(2, ferns)
    verdicts, grove = read(model, [firings]), model.classifier
    frames = firings.address.reshape(-1, PIXELS).tolist()
    winners, counts = np.transpose(
        [reference.algorithm_1(frame, grove.pairs, grove.outputs) for frame in frames]
    )
    assert np.array_equal(verdicts.label, 10 * winners)
    assert np.array_equal(verdicts.addresses_read, counts)
    assert np.array_equal(verdicts.t_ns, firings.t_ns[np.arange(100) * PIXELS + counts - 1])


def test_a_verdict_leaves_with_its_deciding_address():
    _, model, firings = scene()
    reader = FrameReader(model)
    said = [n for n, one in enumerate(firings[:PIXELS].split(1), 1) if reader.read(one)]
    assert said == [read(model, [firings]).addresses_read[0]]
    assert said[0] < PIXELS


@pytest.mark.parametrize(
    ("pieces", "complete"),
    [
        ([(0, 125), GAP, (126, 600)], [1, 0, 1, 1, 1]),
        ([(0, 125), GAP, (0, 0), (361, 600)], [1, 0, 0, 0, 1]),
        ([(0, 119), GAP, (121, 600)], [1, 0, 1, 1, 1]),
        ([GAP, (241, 600)], [0, 0, 0, 1, 1]),
        ([(0, 120), (360, 600)], [1, 0, 0, 1, 1]),
        ([(0, 125), (240, 600)], [1, 0, 1, 1, 1]),
        ([(0, 485)], [1, 1, 1, 1, 0]),
        ([(0, 125), (0, 50), (125, 600)], [1, 1, 1, 1, 1]),
    ],
)
def test_every_frame_has_one_verdict_and_only_whole_ones_pass_as_complete(pieces, complete):
    _, model, firings = scene()
    verdicts = read(model, [piece and firings[slice(*piece)] for piece in pieces])
    assert verdicts.frame.tolist() == [0, 1, 2, 3, 4]
    assert verdicts.complete.tolist() == complete
    assert (np.diff(verdicts.t_ns) >= 0).all()
    assert (verdicts.label[verdicts.addresses_read <= 5] == NO_LABEL).all()
    whole = read(model, [firings[:600]])
    np.testing.assert_equal(vars(verdicts[verdicts.complete]), vars(whole[verdicts.complete]))


def test_a_frame_that_is_reset_after_its_verdict_is_complete():
    _, model, firings = scene()
    whole = read(model, [firings])
    ends = np.arange(100) * PIXELS + whole.addresses_read
    reset = read(model, [firings[frame * PIXELS : end] for frame, end in enumerate(ends)])
    np.testing.assert_equal(vars(reset), vars(whole))
    assert reset.complete.all()


def test_foreign_firings_are_refused():
    _, model, _ = scene()
    with pytest.raises(InputError, match="for a 12×10 sensor, but its input is 10×12"):
        read(model, [Firings([0], [0], [0], 10, 12)])
    with pytest.raises(InputError, match="missing frames"):
        read(model, [Firings([0, 1], [0, 0], [0, 2**32 - 1], 12, 10)])
