"""IMU samples, frames and triggers: never read as events, and right on their own."""

import struct
from pathlib import Path

import aedat
import dv_processing as dv
import h5py
import numpy as np
import pytest
from PIL import Image

from irispipe import InputError
from irispipe_nodes.dvs.formats import binary
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.dvs.recording import Recording
from irispipe_nodes.dvs.triggers import Trigger, Triggers
from tests.nodes.dvs.streams import random_events, rows
from tests.nodes.recordings import samples

EVENTS = random_events(50, 1000, 240, 180)
GRAY = np.random.default_rng(0).integers(0, 256, (180, 240), np.uint8)
COLOUR = np.stack([GRAY, GRAY // 2, GRAY // 3], axis=2)
READING = [0.5, -1, 0.25, 90, 45, -180]
"""In g and °/s, and iniVation's axes."""
SI = [-4.903325, -9.80665, -2.4516625, -np.pi / 2, np.pi / 4, np.pi]


def imu_rows(recording):
    return np.column_stack(list(Imu.merge(list(recording.imu())).columns().values()))


def trigger_rows(recording):
    return np.column_stack(
        list(Triggers.merge(list(recording.triggers())).columns().values())
    ).tolist()


def check(path, frames, triggers=None):
    recording = Recording(path)
    assert rows(recording.read()) == rows(EVENTS)
    np.testing.assert_allclose(imu_rows(recording), [[400, *SI]], 1e-6)
    for picture, pixels in zip(recording.frames(), frames, strict=True):
        assert picture.t_us == 500
        assert np.array_equal(picture.pixels, pixels)
    assert trigger_rows(recording) == triggers if triggers else not list(recording.triggers())
    return recording


def test_aedat2(monkeypatch):
    counts = [2048, -4096, 1024, 77, 2952, 1476, -5904]
    imu = [0x8000_0C00 | number << 28 | count % 2**16 << 12 for number, count in enumerate(counts)]
    y, x = np.indices(GRAY.shape)
    place = (1 << 31 | (179 - y) << 22 | x << 12).ravel()
    resets, signals = place | 1023, place | 1 << 10 | 1023 - 4 * GRAY.ravel().astype(int)
    parts = [
        (0, [*imu[3:], *resets[:99], *signals[:99]]),
        (400, imu),
        (450, [0x403, *resets]),
        (500, [*signals, 0x402]),
    ]
    t = np.concatenate([*(np.full(len(words), t) for t, words in parts), EVENTS.t])
    addresses = np.concatenate([*(words for _, words in parts), samples.davis_addresses(EVENTS)])
    samples.jaer(Path("a.aedat"), t, addresses)
    monkeypatch.setattr(binary, "BLOCK_EVENTS", 205)
    recording = check("a.aedat", [GRAY], [[450, Trigger.RISING, 0], [500, Trigger.FALLING, 0]])
    assert recording.warnings == ["1 frames lack pixels and are left out."]
    assert "±1000°/s" in recording.assumed[0]
    samples.jaer(Path("a.aedat"), [1, 2], [0x8000, 0x0102], "DVS128")
    assert rows(Recording("a.aedat").read()) == [(2, 126, 126, 1)]
    assert trigger_rows(Recording("a.aedat")) == [[1, Trigger.PULSE, 0]]


def test_aedat3():
    frame = (
        struct.pack("<I8i", 3, 0, 900, 400, 600, 240, 180, 0, 0)
        + (GRAY.astype("<u2") << 8).tobytes()
    )
    extra = [
        samples.caer_packet(3, 36, struct.pack("<Ii7f", 1, 400, *READING, 20)),
        samples.caer_packet(2, len(frame), frame),
        samples.caer_packet(0, 8, struct.pack("<6i", 7 << 1 | 1, 9, 1, 10, 17 << 1 | 1, 11)),
        samples.caer_packet(1, 8, struct.pack("<2i", 2, 12)),
    ]
    samples.aedat3(Path("a.aedat"), EVENTS, b"".join(extra))
    check("a.aedat", [GRAY], [[9, Trigger.FALLING, 1], [11, Trigger.EXPOSURE_END, 0]])


@pytest.mark.parametrize("pixels", [GRAY, COLOUR], ids=["gray", "colour"])
def test_aedat4(pixels):
    writers = dv.io.MonoCameraWriter
    writer = writers("a.aedat4", writers.DAVISConfig("DAVIS", (240, 180)))
    writer.writeImu(dv.IMU(400, 20, *READING, 0, 0, 0))
    writer.writeFrame(dv.Frame(500, pixels if pixels is GRAY else pixels[..., ::-1].copy()))
    writer.writeTrigger(dv.Trigger(9, dv.TriggerType.EXTERNAL_SIGNAL_FALLING_EDGE))
    writer.writeEvents(samples.store_of(EVENTS))
    del writer
    check("a.aedat4", [pixels], [[9, Trigger.FALLING, 0]])


@pytest.mark.parametrize("name", ["a.bag", "ros2"])
def test_ros(name):
    with samples.Bag(Path(name)) as bag:
        bag.events("/davis/left/events", EVENTS)
        bag.events("/davis/right/events", EVENTS[:1])
        acceleration, gyro = (bag.make("geometry_msgs/Vector3", *v) for v in (SI[:3], SI[3:]))
        pose, spread = bag.make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(9)
        for topic, t_us in (("/body/imu", 3), ("/davis/left/imu", 400)):
            bag.send(
                topic, "sensor_msgs/Imu", t_us, pose, spread, gyro, spread, acceleration, spread
            )
        for kind, pixels in (("mono8", GRAY), ("bgr8", COLOUR[..., ::-1])):
            fields = 180, 240, kind, 0, pixels[0].size, pixels.ravel()
            bag.send("/davis/left/image_raw", "sensor_msgs/Image", 500, *fields)
    check(name, [GRAY, COLOUR])
    assert not list(Recording(name, stream="right").frames())


def test_mvsec():
    samples.mvsec(Path("a.hdf5"), EVENTS)
    with h5py.File("a.hdf5", "a") as file:
        file["davis/left"].update(imu=[SI], imu_ts=[4e-4], image_raw=[GRAY], image_raw_ts=[5e-4])
    assert check("a.hdf5", [GRAY]).size == (240, 180)


@pytest.mark.parametrize(
    ("imu", "images"),
    [
        ("0.0004 {} {} {} {} {} {}\n", "0.0005 images/a 1.png\n"),
        ("\ufefft;ax\r\n\r\n0.0004;{};{};{};{};{};{}\r\n", 'time,file\n0.0005,"images/a 1.png"'),
        (
            "# id t wx wy wz ax ay az\n0 0.0004 {3} {4} {5} {0} {1} {2}\n1 0.0",
            "0,0005;images/a 1.png",
        ),
    ],
)
def test_a_folder_of_the_event_camera_dataset(imu, images):
    Path("run/images").mkdir(parents=True)
    np.savetxt("run/events.txt", np.array(rows(EVENTS)) / [1e6, 1, 1, 1])
    Image.fromarray(GRAY).save("run/images/a 1.png")
    Path("run/imu.txt").write_text(imu.format(*SI), "utf-8")
    Path("run/images.txt").write_text(images)
    check("run", [GRAY])
    recording = check("run/events.txt", [GRAY])
    Path("run/images/a 1.png").unlink()
    Path("run/imu.txt").write_text("0 1 2 3 4 5 6\n1 1 2 x 4 5 6\n")
    with pytest.raises(InputError, match=r"images.txt: line \d: can't read"):
        list(recording.frames())
    with pytest.raises(InputError, match=r"imu.txt: line 2"):
        list(recording.imu())


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("EVT2", np.array([0x8000_0001, *[0xA080_0301] * 1500], "<u4")),
        ("EVT21", np.array([0x8000_0001, *[0xA080_0301] * 1500], "<u8") << 32),
        ("EVT3", np.array([0x8000, 0x6042, *[0xA301] * 1500], "<u2")),
    ],
)
def test_prophesee_triggers(encoding, words):
    samples.raw(Path("a.raw"), encoding, words)
    assert trigger_rows(Recording("a.raw")) == [[66, Trigger.RISING, 3]] * 1500
    assert not len(Recording("a.raw").read())


def test_public_recordings_agree_with_other_decodings(data):
    ours = imu_rows(Recording(data / "recordings/davis240_disk_imu.aedat"))
    theirs = imu_rows(Recording(data / "rotation/disk"))
    np.testing.assert_allclose(ours - [341678, *[0] * 6], theirs, atol=1e-6)
    recording = Recording(path := data / "recordings/davis346.aedat4")
    packets = list(aedat.Decoder(path))
    frames = [packet["frame"] for packet in packets if "frame" in packet]
    for picture, frame in zip(recording.frames(), frames, strict=True):
        assert (picture.t_us, picture.pixels.tobytes()) == (frame["t"], frame["pixels"].tobytes())
    triggers = np.concatenate([packet["triggers"] for packet in packets if "triggers" in packet])
    assert trigger_rows(recording) == [[*row, 0] for row in triggers.tolist()]
