import numpy as np
import pytest

from irispipe import InputError, Progress
from irispipe_nodes.iris.emitter import Emitter
from irispipe_nodes.iris.firings import Firings, Labels

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 60, 50), np.uint8)


def emit(images=IMAGES, **settings):
    np.savez("data.npz", images=images, labels=np.arange(len(images)) % 3)
    emitter = Emitter(data="data.npz", **settings)
    emitter.context.connected = frozenset(emitter.outputs)
    emitter.start()
    return emitter, list(emitter.generate())


def only(kind, items):
    return [item for item in items if isinstance(item, kind)]


@pytest.mark.parametrize(
    "settings", [{"packet_size": 333}, {"packet_size": 10**9}, {"speed": 1.0}, {"speed": 1e6}]
)
def test_the_stream_is_the_same_however_it_is_cut(settings):
    emitter, items = emit(**settings)
    packets = only(Firings, items)
    assert max(map(len, packets)) <= settings.get("packet_size", 750)
    whole = Firings.merge(only(Firings, emit()[1]))
    np.testing.assert_equal(Firings.merge(packets).values(), whole.values())
    labels = Labels.merge(only(Labels, items))
    assert labels.frame.tolist() == list(range(30))
    assert labels.label.tolist() == [0, 1, 2] * 10
    assert emitter.results == {"frames": 30, "addresses": IMAGES.size}


def test_a_paced_stream_leaves_during_the_exposure_and_marks_its_silences():
    _, items = emit(IMAGES[:2] // 2 * (IMAGES[:2] > 99), speed=1.0)
    spans = [(i.t_ns, i.t_ns) if isinstance(i, Progress) else i.span_ns() for i in items]
    steps = np.diff(np.ravel(spans))
    assert 0 <= steps.min() <= steps.max() <= 1_000_000
    assert only(Firings, items)[0].t_ns[-1] < 100_000


def test_classes_and_count():
    _, items = emit(classes=[2, 0], count=3)
    assert Labels.merge(only(Labels, items)).label.tolist() == [0, 2, 0]
    assert Firings.merge(only(Firings, items)).address[3000] == IMAGES[2].argmax()


def test_lit_pixels_that_are_flushed_are_reported():
    assert not emit()[0].context.warnings
    dim = np.count_nonzero((IMAGES > 0) & (IMAGES <= 25))
    assert emit(white_time="2ms")[0].context.warnings[0].startswith(f"{dim:,} of 90,000")


def test_a_sensor_that_cannot_fire_is_refused():
    with pytest.raises(InputError, match="shorter than exposure"):
        Emitter(data="builtin:shapes", white_time="1s").check({})
