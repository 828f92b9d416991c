import numpy as np
import pytest

from irispipe import Emit, Graph, InputError, Progress, RunFailed
from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.iris.emitter import Emitter
from irispipe_nodes.iris.firings import Firings, Labels
from irispipe_nodes.picture import Picture

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 60, 50), np.uint8)


def emit(images=IMAGES, **settings):
    np.savez("data.npz", images=images, labels=np.arange(len(images)) % 3)
    emitter = Emitter(data="data.npz", **settings)
    emitter.context.connected = frozenset(["firings", "labels"])
    emitter.start()
    items = [item.payload if isinstance(item, Emit) else item for item in emitter.generate()]
    emitter.close()
    return emitter, items


def only(kind, items):
    return [item for item in items if isinstance(item, kind)]


@pytest.mark.parametrize(
    "settings", [{"packet_size": 333}, {"packet_size": 10**9}, {"speed": 1.0}, {"speed": 1e6}]
)
def test_the_stream_is_the_same_however_it_is_cut(settings):
    noise = {"gain_noise": 0.01, "shot_noise": True, "bits": 6}
    emitter, items = emit(**settings, **noise)
    packets = only(Firings, items)
    assert max(map(len, packets)) <= settings.get("packet_size", 750)
    whole = Firings.merge(only(Firings, emit(**noise)[1]))
    np.testing.assert_equal(vars(Firings.merge(packets)), vars(whole))
    labels = Labels.merge(only(Labels, items))
    assert labels.frame.tolist() == list(range(30))
    assert labels.label.tolist() == [0, 1, 2] * 10
    assert labels.t_ns.tolist() == [20_000_000 * frame for frame in range(30)]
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
    assert emit(light=0.01, threshold=10_240)[0].context.warnings[0].startswith(f"{dim:,} pixels")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"light": 1e-4}, "no pixel would fire"),
        ({"light": -1}, "greater than"),
        ({"light": float("nan")}, "finite"),
        ({"data": None}, "needs light"),
    ],
)
def test_a_sensor_that_cannot_fire_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Emitter(**{"data": "builtin:shapes"} | settings).check({})


def show(views, **settings):
    graph = Graph("pictures").feed("views", views)
    graph.add("emitter", "iris.emitter", input="views", **settings)
    graph.add("imager", "iris.imager", input=["emitter", "emitter.exposures"])
    return graph.collect("imager").collect("emitter").run().outputs


@pytest.mark.parametrize("size", [(1, 1), (720, 1280)])
def test_upstream_pictures_are_rebuilt_exactly_from_their_firing_times(size):
    images = np.random.default_rng(0).integers(0, 256, (3, *size), np.uint8)
    outputs = show(list(map(Picture, (-5, 0, 90_000), images)))
    assert np.array_equal([picture.pixels for picture in outputs["imager"]], images)
    assert [picture.t_us for picture in outputs["imager"]] == [19_995, 39_995, 110_000]


def test_colour_and_event_counts_are_light_too():
    colour = Picture(0, [[[9, 0, 0], [4, 4, 4], [0, 0, 10]]])
    assert show([colour])["emitter"][0].address.tolist() == [1, 2, 0]
    counts = Bin.of(Events([0] * 3, [2, 2, 1], [0] * 3, [0, 0, 1], 3, 1), 0, 10)
    assert show([counts])["emitter"][0].address.tolist() == [2, 1, 0]


def test_pictures_of_mixed_sizes_are_refused():
    with pytest.raises(RunFailed, match="is 3×2, but the first was 2×2"):
        show([Picture(0, np.ones((2, 2), int)), Picture(1, np.ones((2, 3), int))])
    with pytest.raises(InputError, match="pictures are the light"):
        show([Picture(0, [[1]])], data="builtin:shapes")
