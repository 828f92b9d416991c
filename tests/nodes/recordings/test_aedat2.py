"""AEDAT 2 from v2e, with no chip in its header, and with several cameras."""

from pathlib import Path

import numpy as np
import pytest

from irispipe import InputError
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats import binary
from irispipe_nodes.dvs.recording import Recording
from tests.nodes.dvs.streams import random_events, rows
from tests.nodes.recordings import samples

PATH = Path("a.aedat")


def addresses_of(events):
    """In v2e's layout for their size, which is also jAER's."""
    if events.width != 640:
        return samples.davis_addresses(events)
    _, x, y, p = samples.wide(events)
    return (479 - y) * 2048 + (639 - x) * 2 + p


def v2e(events, noise=None):
    lines = ["!AER-DAT2.0", " This is a raw AE data file created by AEDat2Output in v2e"]
    addresses = addresses_of(events)
    if noise is not None:
        lines.append(" noise events are labeled as addressed external input events")
        addresses |= 1024 * noise
    body = np.stack([addresses, events.t], axis=1).astype(">u4").tobytes()
    PATH.write_bytes("".join(f"#{line}\r\n" for line in lines).encode() + body)
    return PATH


def corner(events, width, height):
    """Return the events in the bottom right, where addresses are small."""
    return events[(events.x >= events.width - width) & (events.y >= events.height - height)]


@pytest.mark.parametrize("size", [(240, 180), (346, 260), (640, 480)])
def test_v2e_at_each_of_its_sizes(size):
    events = random_events(3000, 90_000, *size)
    recording = Recording(v2e(events))
    assert (rows(recording.read()), recording.size, recording.warnings) == (rows(events), size, [])


def test_v2e_in_a_corner_of_640_by_480_is_no_dvs128():
    events = corner(random_events(9000, 90_000, 640, 480), 640, 20)
    assert rows(Recording(v2e(events)).read()) == rows(events)


@pytest.mark.parametrize("write", [v2e, lambda events: samples.aedat2(PATH, events, chip="")])
def test_the_size_follows_from_the_whole_file_or_is_asked_for(write, monkeypatch):
    monkeypatch.setattr(binary, "BLOCK_EVENTS", 100)
    scene = random_events(3000, 90_000, 346, 260)
    small = corner(scene, 200, 150)
    write(events := Events.merge([small, scene]))
    assert rows(Recording(PATH).read()) == rows(events)
    write(small)
    with pytest.raises(InputError, match=r"240×180 or 346×260.*set `width` and `height`"):
        Recording(PATH)
    assert rows(Recording(PATH, width=346, height=260).read()) == rows(small)


def test_v2es_labelled_noise_is_kept_unless_the_label_has_spoilt_it():
    noise = np.arange(3000) % 3 == 0
    recording = Recording(v2e(events := random_events(3000, 90_000, 346, 260), noise))
    assert (rows(recording.read()), list(recording.triggers())) == (rows(events), [])
    with pytest.raises(InputError, match="without --label_signal_noise"):
        Recording(v2e(random_events(3000, 90_000, 640, 480), noise))


@pytest.mark.parametrize("chip", ["ch.unizh.ini.jaer.chip.retina.DVS640", ""])
def test_a_dvs640(chip):
    events = random_events(3000, 90_000, 640, 480)
    samples.jaer(PATH, events.t, addresses_of(events), chip)
    assert rows(Recording(PATH).read()) == rows(events)


@pytest.mark.parametrize(
    ("chip", "size", "cameras", "shift"),
    [
        ("a.MultiDAVIS346BCameraChip", (346, 260), 4, 0),
        ("a.MultiDAVIS240CCameraChip", (240, 180), 2, 0),
        ("", (346, 260), 4, 0),
        ("a.MultiDVS128CameraChip", (128, 128), 3, 24),
        ("a.DVS128StereoPair", (128, 128), 2, 15),
    ],
)
def test_one_of_several_cameras_is_read(chip, size, cameras, shift):
    events = random_events(3000, 90_000, *size)
    _, x, y, p = samples.wide(events)
    plain = (127 - y) << 8 | (127 - x) << 1 | 1 - p if shift else samples.davis_addresses(events)
    camera = np.random.default_rng(1).integers(0, cameras, len(events))
    samples.jaer(PATH, events.t, plain | camera << shift, chip)
    recording = Recording(PATH)
    assert (rows(recording.read()), list(recording.triggers())) == (rows(events[camera == 0]), [])
    assert "Set `stream`" in str(recording.assumed)
    assert rows(Recording(PATH, stream="1").read()) == rows(events[camera == 1])
    with pytest.raises(InputError, match="set `stream` to one of"):
        Recording(PATH, stream="7")


@pytest.mark.parametrize("chip", ["a.Davis240StereoPair", "a.DVS128andCochleaAMS1b"])
def test_other_merged_sensors_are_refused(chip):
    samples.jaer(PATH, [1], [1], chip)
    with pytest.raises(InputError, match=f"its chip is {chip}"):
        Recording(PATH)
