"""Reading and writing each format, the pipeline from a file to frames, and peak memory.

Files hold 12 M real events (public clips, repeated) and are in the page cache. Contenders take
turns, and each one's best time counts.

Reading compares like with like: `read()` with the fastest peer that gives the whole file at once,
and `packets()`, given the sensor's size, with the fastest that streams it. A peer counts only if it
gets the same events. Some peers use threads, so each rate is followed by the cores that it kept
busy. `np.load` only copies the bytes, where `read()` also makes columns of them and checks those.
Writing is what `convert` does after reading.

The pipeline is `dvs.file` → `dvs.denoise` (2 ms) → `dvs.binner` (25 ms), timed as a whole `run()`
in one process, with its start and its result files. It reads on a second core, which the peers'
loops don't. "Its reading alone" is the source's work on one thread, which it can't beat. For
AEDAT 4 that is mostly the LZ4 library's, so those rows have no target. Memory is the peak of the
pipeline's largest process, or of `convert`.

`python -m tests.benchmarks.recordings [--keep FOLDER] [reading|writing|pipeline|memory|FORMAT]...`
runs the chosen sections, or all. evutils and expelliarmus are raced if they are installed: see
`gpl-peers.txt`. Making the files and running all takes a few minutes.
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from collections import deque
from datetime import timedelta
from functools import partial
from pathlib import Path

import dv_processing as dv
import eventcv
import evt3
import faery
import h5py
import numpy as np
import pandas as pd
import psutil
from rosbags.highlevel import AnyReader

from irispipe import Graph
from irispipe_nodes.dvs.recording import Recording
from irispipe_nodes.recordings.writers import write
from tests.benchmarks import recordings_files as files
from tests.benchmarks.harness import Scorecard, cores_used, race

# Each peer yields parts, and says how to get the times and x from one.


def by_dv(path):
    return iter(dv.io.MonoCameraRecording(str(path)).getNextEventBatch, None)


def by_evutils(path, whole):
    from evutils.io import EventReader

    with EventReader(path, **({"mode": "all"} if whole else {"n_events": 2**17})) as reader:
        yield from [reader.read_all()] if whole else reader


def by_expelliarmus(path):
    from expelliarmus import Wizard

    yield Wizard({"evt2": "evt2", "evt3": "evt3", "a": "dat"}[path.stem]).read(path)


def by_h5py(path):
    with h5py.File(path) as file:
        columns = {name: file["events"][name][:] for name in "txyp"}
        yield columns | {"t": columns["t"] + file["t_offset"][()]}


def by_rosbags(path):
    decoder = evt3.Decoder(1280, 720)
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            yield decoder.feed(reader.deserialize(data, connection.msgtype).events.tobytes())


def by_numpy(path):
    loaded = np.load(path)
    yield loaded if path.suffix == ".npy" else {n[0]: loaded[n] for n in ("ts", "x", "y", "p")}


def by_pandas(path, whole):
    options = {} if path.suffix == ".csv" else {"sep": " ", "header": None}
    if whole:
        yield pd.read_csv(path, **options)
    else:
        with pd.read_csv(path, chunksize=2**17, **options) as reader:
            yield from reader


def keyed(part):
    return part["t"], part["x"]


def dotted(part):
    return part.t, part.x


def framed(table):
    t = table.iloc[:, 0].to_numpy()
    return np.rint(t * 1e6) if t.dtype.kind == "f" else t, table.iloc[:, 1]


PROPHESEE = ("evt2", "evt3", "dat")
PEERS = {
    "dv-processing": (["aedat4"], by_dv, lambda s: (s.timestamps(), s.coordinates()[:, 0])),
    "eventcv": (
        [*PROPHESEE, "aedat4", "aedat2", "hdf5", "evt2.1", "aedat3.1"],
        lambda path: [eventcv.load(str(path))],
        lambda stream: stream.numpy().T[2::-2],
    ),
    "faery": ([*PROPHESEE, "aedat4", "es"], faery.events_stream_from_file, keyed),
    "evt3": (["evt3"], lambda path: evt3.decode_file_batches(str(path)), dotted),
    "evutils": (
        [*PROPHESEE, "evt2.1", "aedat2", "aedat3.1", "aedat4", "nmnist"],
        partial(by_evutils, whole=False),
        dotted,
    ),
    "evutils whole": ([*PROPHESEE, "evt2.1"], partial(by_evutils, whole=True), dotted),
    "expelliarmus": (PROPHESEE, by_expelliarmus, keyed),
    "h5py": (["hdf5"], by_h5py, keyed),
    "rosbags with evt3": (["ros1"], by_rosbags, lambda part: dotted(part)),
    "numpy": (["npy", "npz"], by_numpy, keyed),
    "pandas": (["csv", "txt"], partial(by_pandas, whole=False), framed),
    "pandas whole": (["csv", "txt"], partial(by_pandas, whole=True), framed),
    "faery whole": (
        [*PROPHESEE, "aedat4", "es"],
        lambda path: [faery.events_stream_from_file(path).to_array()],
        keyed,
    ),
    "evt3 whole": (["evt3"], lambda path: [evt3.decode_file(str(path))], dotted),
}
WHOLE = {"eventcv", "expelliarmus", "h5py", "numpy", *(name for name in PEERS if "whole" in name)}
"""The peers that give a whole file at once. The others stream it."""


def digest(parts, columns):
    sums = (
        [len(t), *(np.asarray(column).astype(np.int64).sum() for column in (t, x))]
        for t, x in map(columns, parts)
    )
    return np.sum(list(sums), axis=0).tolist()


def reading(card, folder, kind):
    path = files.made(folder, kind)
    whole = Recording(path).read()
    size, expected = {"width": whole.width, "height": whole.height}, digest([whole], dotted)
    contenders = {
        "packets": lambda: deque(Recording(path, **size).packets(), 0),
        "read": lambda: Recording(path).read(),
    }
    wrong = []
    for name, (kinds, read, columns) in PEERS.items():
        library = name.split()[0]
        optional = library in ("evutils", "expelliarmus")
        if kind in kinds and (not optional or importlib.util.find_spec(library)):
            try:
                correct = digest(read(path), columns) == expected
            except (ValueError, OSError, RuntimeError):
                correct = False
            if correct:
                contenders[name] = lambda read=read: deque(read(path), 0)
            else:
                wrong.append(name)
    cores = {}
    seconds = race(counting_cores(contenders, cores), 1 if kind in ("csv", "txt") else 5)
    for ours, way, at_once in (("read", "whole", True), ("packets", "streamed", False)):
        peers = [name for name in seconds if name in PEERS and (name in WHOLE) == at_once]
        detail = rates(len(whole), {name: seconds[name] for name in (ours, *peers)}, cores)
        if refused := [name for name in wrong if (name in WHOLE) == at_once]:
            detail += f"; wrong or refused: {', '.join(refused)}"
        measure = f"Reading {kind}, {way}"
        if peers:
            target = None if kind == "aedat4" else 1 if kind in ("csv", "txt") else 0.9
            ratio = min(map(seconds.get, peers)) / seconds[ours]
            card.row(measure, ratio, "×", at_least=target, detail=detail)
        else:
            card.row(measure, len(whole) / seconds[ours] / 1e6, " M events/s", detail=detail)


def counting_cores(contenders, cores):
    """Wrap contenders so that each notes in `cores` the most that it has kept busy."""

    def counted(name):
        cores[name] = max(cores.get(name, 0), cores_used(contenders[name]))

    return {name: partial(counted, name) for name in contenders}


def rates(count, seconds, cores):
    texts = (f"{name} {count / s / 1e6:,.0f} ({cores[name]:.1f})" for name, s in seconds.items())
    return f"M events/s (cores): {', '.join(texts)}"


def pipeline_of(path):
    graph = Graph("frames")
    graph.add("camera", "dvs.file", path=path)
    graph.add("denoise", "dvs.denoise", input="camera", window="2ms")
    graph.add("binner", "dvs.binner", input="denoise", window="25ms")
    graph.add("sink", "load.sink", input="binner")
    return graph


def frames_by_dv(path):
    reader, kept = dv.io.MonoCameraRecording(str(path)), []
    size = reader.getEventResolution()
    denoiser = dv.noise.BackgroundActivityNoiseFilter(size, timedelta(milliseconds=2))
    frames, slicer = dv.EdgeMapAccumulator(size, 1 / 255, False, 0.5), dv.EventStreamSlicer()

    def draw(events):
        frames.accept(events)
        frames.generateFrame()

    slicer.doEveryTimeInterval(timedelta(milliseconds=25), draw)
    for batch in iter(reader.getNextEventBatch, None):
        denoiser.accept(batch)
        slicer.accept(events := denoiser.generateEvents())
        kept.append(events.size())
    return sum(kept)


def frames_by_eventcv_whole(path, starts_us):
    stream = eventcv.load(str(path)).background_activity_filter(1999)
    for start in starts_us:
        stream.time_window(start, start + 25_000).count().numpy()


def frames_by_eventcv(path):
    """Its filter forgets between windows, so this does a little less than the others."""
    for window in eventcv.open(str(path), dt_ms=25).windows():
        window.background_activity_filter(1999).count().numpy()


def read_alone(path):
    deque(Recording(path).packets(), 0)


def pipeline(card, folder, kind):
    path = files.made(folder, kind)

    def ours():
        result = pipeline_of(path).run(out=folder / "run", overwrite=True, processes="one")
        return result.summary["nodes"]["binner"]["results"]["events"]

    contents = Recording(path).contents
    starts_us = range(contents.t_first_us, contents.t_last_us + 1, 25_000)
    whole = partial(frames_by_eventcv_whole, starts_us=starts_us)
    peers = {"eventcv": frames_by_eventcv, "eventcv whole": whole}
    peers |= {"dv-processing": frames_by_dv} if kind == "aedat4" else {}
    kept = ours()
    assert kind != "aedat4" or kept == frames_by_dv(path)
    contenders = {"irispipe": ours, "its reading alone": partial(read_alone, path)}
    contenders |= {name: partial(run, path) for name, run in peers.items()}
    cores = {}
    seconds = race(counting_cores(contenders, cores), 5)
    card.row(
        f"{kind} → denoise → frames",
        min(seconds[name] for name in peers) / seconds["irispipe"],
        "×",
        at_least=None if kind == "aedat4" else 2,
        detail=rates(contents.events, seconds, cores),
    )


def writing(card, folder):
    events = files.repeated("gen3_evt2.raw")
    for suffix in (".npy", ".csv", ".h5", ".aedat4", ".raw"):
        path = folder / f"written{suffix}"
        seconds = race({"write": partial(write, path, events, (640, 480), overwrite=True)}, 2)
        card.row(f"Writing {suffix}", len(events) / seconds["write"] / 1e6, " M events/s")
        path.unlink()


def peak_mb(*arguments):
    """Return the highest resident memory of any process of an irispipe command."""
    command = [sys.executable, "-m", "irispipe", *map(str, arguments)]
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while True:
        try:
            if process.wait(0.01):
                sys.exit(f"{command} failed")
            return peak / 1e6
        except psutil.TimeoutExpired:
            for member in [process, *process.children(recursive=True)]:
                try:
                    status = Path(f"/proc/{member.pid}/status").read_text()
                    peak = max(peak, 1024 * int(status.split("VmHWM:")[1].split()[0]))
                except (OSError, IndexError):  # It has just ended.
                    pass


def memory(card, folder):
    deployment = folder / "frames.toml"
    for suffix in (".aedat4", ".raw", ".h5", ".csv"):
        path, peaks = folder / f"memory{suffix}", {}
        deployment.write_text(
            f'[nodes.camera]\ntype = "dvs.file"\npath = "{path.name}"\n'
            '[nodes.denoise]\ntype = "dvs.denoise"\ninput = "camera"\n'
            '[nodes.binner]\ntype = "dvs.binner"\ninput = "denoise"\n'
            '[nodes.sink]\ntype = "load.sink"\ninput = "binner"\n'
        )
        commands = {"run": ["run", deployment, "--out", folder / "run", "--overwrite"]}
        if suffix == ".aedat4":
            commands["convert"] = ["convert", path, folder / "memory-out.raw", "--overwrite"]
        for count in (10**7, 10**8):
            write(path, files.laps("gen3_evt2.raw", count), (640, 480), overwrite=True)
            for name, command in commands.items():
                if name not in peaks:
                    peak_mb(*command)  # Compiling takes memory too, once.
                peaks.setdefault(name, []).append(peak_mb(*command))
        path.unlink()
        for name, (small, large) in peaks.items():
            measure, detail = f"Peak memory, {name}, {suffix}", f"{small:.0f} MB for 10 M"
            card.row(f"{measure}, 100 M events", large, " MB", at_most=400, detail=detail)
            card.row(f"{measure}, 100 M against 10 M", large / small, "×", at_most=1.1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", default=["reading", "writing", "pipeline", "memory"])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the files between runs")
    options, card = parser.parse_args(), Scorecard()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for section in options.sections:
            if section == "memory":
                memory(card, folder)
            elif section == "writing":
                writing(card, folder)
            elif section == "pipeline":
                for kind in ("aedat4", "evt2", "evt3"):
                    pipeline(card, folder, kind)
            else:
                for kind in files.MAKERS if section == "reading" else [section]:
                    reading(card, folder, kind)
    card.finish()


if __name__ == "__main__":
    main()
