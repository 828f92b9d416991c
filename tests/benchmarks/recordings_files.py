"""Large recordings for the benchmarks: public clips, repeated with rising times."""

import dv_processing as dv
import numpy as np

from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.formats.binary import read_header
from irispipe_nodes.dvs.recording import Recording
from irispipe_nodes.recordings.writers import write
from tests.benchmarks.harness import data_folder
from tests.nodes.recordings import samples

EVENTS = 12_000_000


def laps(name, count):
    clip = Recording(data_folder() / "recordings" / name).read()
    span_us, size = clip.t[-1] - clip.t[0] + 1, (clip.width, clip.height)
    for lap in range(-(-count // len(clip))):
        yield Events(clip.t + lap * span_us, clip.x, clip.y, clip.p, *size)


def repeated(name, count=EVENTS):
    return Events.merge(list(laps(name, count)))


def sensor_words(version, count):
    """Yield a sensor's own words, with their vectors, again and again with later TIME_HIGHs."""
    name, dtype, bits = {2: ("gen3_evt2.raw", "<u4", 28), 3: ("gen41_evt3.raw", "<u2", 12)}[version]
    path = data_folder() / "recordings" / name
    words = np.fromfile(path, dtype, offset=read_header(path, b"%")[1])
    is_high = words >> bits == 8
    highs = words[is_high].astype(np.int64) % 2**bits
    highs -= highs[0]
    for lap in range(-(-count // Recording(path).contents.events)):
        words[is_high] = 8 << bits | (highs + lap * (highs[-1] + 1)) % 2**bits
        yield words


def raw(path, version, count=EVENTS):
    width, height = (640, 480) if version == 2 else (1280, 720)
    lines = f"evt {version}.0", f"format EVT{version};height={height};width={width}"
    with path.open("wb") as file:
        file.write("% {}\n% {}\n% geometry {}x{}\n% end\n".format(*lines, width, height).encode())
        for words in sensor_words(version, count):
            file.write(words.data)


def aedat4(path, count=EVENTS):
    """dv-processing writes it, from a draft of ours, since it is slow to take arrays."""
    draft, writers = path.with_name("draft.aedat4"), dv.io.MonoCameraWriter
    write(draft, laps("gen3_evt2.raw", count), (640, 480), overwrite=True)
    reader = dv.io.MonoCameraRecording(str(draft))
    writer = writers(str(path), writers.EventOnlyConfig("DVS", (640, 480)))
    while (batch := reader.getNextEventBatch()) is not None:
        writer.writeEvents(batch)


def evt3_bag(path, count=EVENTS):
    with samples.Bag(path) as bag:
        bag.writer.chunk_threshold = 768 * 1024
        parts = (part for words in sensor_words(3, count) for part in np.array_split(words, 9))
        for number, part in enumerate(parts):
            bag.packet((1280, 720), number, 0, "evt3", part)


def small_sensor():
    """Times within N-MNIST's 23 bits."""
    events = repeated("nmnist.bin")
    return Events(events.t // 128, events.x, events.y, events.p, 34, 34)


MAKERS = {
    "aedat4": ("a.aedat4", aedat4),
    "evt2": ("evt2.raw", lambda path: raw(path, 2)),
    "evt3": ("evt3.raw", lambda path: raw(path, 3)),
    "evt2.1": ("evt21.raw", lambda path: samples.evt21(path, repeated("gen3_evt2.raw"))),
    "dat": ("a.dat", lambda path: samples.dat(path, repeated("gen3_evt2.raw"))),
    "aedat2": ("a2.aedat", lambda path: samples.aedat2(path, repeated("davis240_disk_imu.aedat"))),
    "aedat3.1": (
        "a3.aedat",
        lambda path: samples.aedat3(path, repeated("davis240_disk_imu.aedat"), packet_size=4096),
    ),
    "es": ("a.es", lambda path: samples.with_faery(path, repeated("gen3_evt2.raw"))),
    "nmnist": ("a.bin", lambda path: samples.nmnist(path, small_sensor())),
    "hdf5": ("a.h5", lambda path: samples.dsec(path, repeated("gen3_evt2.raw"))),
    "ros1": ("a.bag", evt3_bag),
    "npy": ("a.npy", lambda path: np.save(path, repeated("gen3_evt2.raw").to_structured())),
    "npz": ("a.npz", lambda path: samples.npz(path, repeated("gen3_evt2.raw"), np.savez)),
    "csv": ("a.csv", lambda path: write(path, laps("gen3_evt2.raw", EVENTS), (640, 480))),
    "txt": (
        "a.txt",
        lambda path: path.write_bytes(
            33 * (data_folder() / "rotation/disk/events.txt").read_bytes()
        ),
    ),
}


def made(folder, kind):
    name, make = MAKERS[kind]
    if not (folder / name).exists():
        make(folder / name)
    return folder / name
