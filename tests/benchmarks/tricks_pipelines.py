"""The pipelines and commands on which `tricks.py` tries each trick, and their input files."""

from pathlib import Path
from typing import NamedTuple

from irispipe_nodes.dvs.recording import Recording
from irispipe_nodes.recordings.writers import write
from tests.benchmarks import recordings_files as files
from tests.benchmarks.commands import irispipe
from tests.benchmarks.harness import data_folder

EVENTS = 20_000_000


class Pipeline(NamedTuple):
    title: str
    nodes: dict | None = None
    command: tuple = ()
    """The arguments of a command, in place of `nodes`."""
    processes: str = "one"
    figure: str = "wall_s"
    """Or "p50" or "p99" of the slowest path's latency, or "command" for the whole command."""
    fresh: bool = False
    """Whether to use `irispipe run` even for one process, in place of the Python API."""
    scored: bool = True


def chain(*nodes):
    """Connect nodes in a row. Each is a table, or just a type if it needs no settings."""
    tables = [{"type": node} if isinstance(node, str) else node for node in nodes]
    return {f"n{i}": node | ({"input": f"n{i - 1}"} if i else {}) for i, node in enumerate(tables)}


def pipelines():
    data = data_folder()
    cifar, shapes = data / "cifar-10-batches-bin", data / "rotation/shapes"
    disk = data / "rotation/disk"

    def played(name, *nodes, **settings):
        return chain({"type": "dvs.file", "path": str(name), **settings}, *nodes)

    def frames(name, *filters):
        return played(name, *filters, "dvs.binner", "load.sink")

    def ivm(name, calibration, **settings):
        worker = {"type": "ivm.worker", "calibration": str(calibration)}
        nodes = played(name, "dvs.denoise", "dvs.binner", worker, "sink.csv", **settings)
        nodes["n4"]["input"] = "n3.rotation"
        return nodes

    def iris(model, **settings):
        emitter = {"type": "iris.emitter", "data": str(cifar / "test_batch.bin"), **settings}
        return chain(emitter, "aer.arbiter", {"type": "grove.voter", "model": model}, "sink.csv")

    def arbitrated(policy):
        return played("short.npy", {"type": "aer.arbiter", "policy": policy}, "load.sink")

    reset = iris("paper.grove", count=100, input={"from": "n2", "delay": "10us"})
    paced_iris = iris("paper.grove", count=200, exposure="5ms", speed=1)
    paced_ivm = ivm(shapes / "events.txt", shapes / "calib.txt", speed=1)
    load = chain({"type": "load.source", "count": 20_000}, "load.sink")
    train = ("grove", "train", cifar / "test_batch.bin", "--epochs", 1, "--out", "out/model")
    single = {
        "npy": Pipeline("720p `.npy` → binner", frames("hd.npy")),
        "denoise": Pipeline("720p `.npy` → denoise → binner", frames("hd.npy", "dvs.denoise")),
        "hot": Pipeline("720p `.npy` → hot pixels → binner", frames("short.npy", "dvs.hot_pixels")),
        "rested": Pipeline("720p `.npy` → refractory → binner", frames("hd.npy", "dvs.refractory")),
        "evt2": Pipeline("VGA EVT 2 → denoise → binner", frames("vga.raw", "dvs.denoise")),
        "evt3": Pipeline("720p EVT 3 → binner", frames("hd.raw")),
        "aedat4": Pipeline("VGA AEDAT 4 → denoise → binner", frames("vga.aedat4", "dvs.denoise")),
        "aedat4 bare": Pipeline("VGA AEDAT 4 → binner", frames("vga.aedat4")),
        "csv": Pipeline("VGA CSV → binner", frames("vga.csv")),
        "davis": Pipeline("DAVIS240 `.npy` → binner", frames("davis.npy")),
        "ivm": Pipeline("DAVIS240 → denoise → binner → IVM", ivm("disk.npy", disk / "calib.txt")),
        "vga ivm": Pipeline("VGA → denoise → binner → IVM", ivm("short.raw", "vga.txt")),
        "iris": Pipeline("Emitter → arbiter → voter (paper)", iris("paper.grove", count=4000)),
        "cells": Pipeline("Emitter → arbiter → voter (cells)", iris("cells.grove", count=4000)),
        "reset": Pipeline("IRIS with early reset", reset),
        "fcfs": Pipeline("720p → arbiter", arbitrated("fcfs")),
        "scan": Pipeline("720p → arbiter, with `policy` set to `scan`", arbitrated("scan")),
        "paced iris": Pipeline("IRIS at 200 frames/s", paced_iris, figure="p50"),
        "paced ivm": Pipeline("IVM in real time", paced_ivm, figure="p50"),
        "load": Pipeline("`load.source` → `load.sink`, no real work", load, scored=False),
    }
    variants = {
        "each": {"processes": "each", "fresh": True},
        "fresh": {"fresh": True},
        "p99": {"fresh": True, "figure": "p99"},
        "command": {"fresh": True, "figure": "command"},
    }
    varied = {
        f"{name}, {variant}": pipeline._replace(**changes)
        for name, pipeline in single.items()
        for variant, changes in variants.items()
    }
    commands = {
        "train": ("`grove train` for one epoch", train),
        "convert": ("`convert` from CSV to AEDAT 4", ("convert", "vga.csv", "out/vga.aedat4")),
    }
    for name, (title, command) in commands.items():
        single[name] = Pipeline(title, command=command, figure="command", fresh=True)
    return single | varied


def _repeat(clip, count, path):
    size = Recording(data_folder() / "recordings" / clip).size
    write(path, files.laps(clip, count), size)


def _train(method, path):
    batch = data_folder() / "cifar-10-batches-bin/data_batch_1.bin"
    quickly = ("--epochs", 1) if method == "cells" else ()
    irispipe("grove", "train", batch, "--method", method, *quickly, "--out", path)


MAKERS = {
    "hd.npy": lambda path: _repeat("gen41_evt3.raw", EVENTS, path),
    "short.npy": lambda path: _repeat("gen41_evt3.raw", EVENTS // 4, path),
    "davis.npy": lambda path: _repeat("davis240_disk_imu.aedat", EVENTS // 2, path),
    "disk.npy": lambda path: _repeat("../rotation/disk/events.txt", EVENTS // 20, path),
    "vga.csv": lambda path: _repeat("gen3_evt2.raw", EVENTS // 2, path),
    "vga.raw": lambda path: files.raw(path, 2, EVENTS),
    "short.raw": lambda path: files.raw(path, 2, EVENTS // 2),
    "hd.raw": lambda path: files.raw(path, 3, 2 * EVENTS),
    "vga.aedat4": lambda path: files.aedat4(path, EVENTS),
    "vga.txt": lambda path: path.write_text("500 500 319.5 239.5 0 0 0 0 0"),
    "paper.grove": lambda path: _train("paper", path),
    "cells.grove": lambda path: _train("cells", path),
}


def make_inputs(pipeline):
    """Make the files that a pipeline names, in the current folder, unless they are there."""
    settings = [value for node in (pipeline.nodes or {}).values() for value in node.values()]
    for name, make in MAKERS.items():
        if name in (*settings, *pipeline.command) and not Path(name).exists():
            make(Path(name))
