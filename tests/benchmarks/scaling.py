"""Every command, and each job that streams on one input and on ten times as much.

The inputs are 10 M and 100 M events: a public clip at 1280×720, played again and again. Each lap is
moved sideways, or its pixels would become hot and the longer input would be different work. `ivm`
gets half as many events of `disk`, packets of 100 events a tenth, and IRIS 5,000 and 50,000 of
CIFAR-10's images.

Time leaves out start-up, which would hide growth. It is `wall_s` for a run on the real clock. Any
other job is timed in a process that has just done it on a tiny input. The detail gives the whole
command's CPU time, as user + system. Writing gigabytes can cost the system far more for each byte,
as the first row shows, which writes as much as `convert` to .npy does with no irispipe in it.

Memory is the largest process's peak, and shows growth only if both inputs fill the edges alike. An
edge may hold 32 MB, which is 2.5 M events, so the smaller input is several times that. Between
filters of like speed an edge fills by chance, so there each is bounded to two packets.

Other commands run once, with any compiling that is still to do, and `reproduce` makes just one part
of each paper. `cameras` needs a camera, and `data` the internet.

`python -m tests.benchmarks.scaling [MILLIONS]` sets the smaller input. At 10 it takes 3 minutes,
and 4 GB of temporary files.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks.commands import irispipe, run, scratch
from tests.benchmarks.harness import Scorecard, data_folder
from tests.kit import write_deployment

FORMATS = (".npy", ".csv", ".h5", ".aedat4", ".raw", ".mcap")
UNTIMED = {"cameras", "data cifar10"}
SIZES = (0, 1, 10)
"""Multiples of the smaller input. The first stands for a tiny one, which compiles the kernels."""
TWICE = """
import json, pathlib, sys, time
from irispipe.cli.main import main

for arguments in json.loads(sys.argv[1]):
    began = time.perf_counter()
    try:
        main(arguments)
    except SystemExit as end:
        if end.code:
            raise
pathlib.Path("seconds.txt").write_text(str(time.perf_counter() - began))
"""


def repeat(clip_file, file, count, sideways):
    """Write a clip again and again. Children inherit this process's peak, so it keeps it small."""
    clip = np.load(clip_file)
    width = int(clip["x"].max()) + 1
    with Path(file).open("wb") as out:
        header = np.lib.format.header_data_from_array_1_0(clip) | {"shape": (count,)}
        np.lib.format.write_array_header_1_0(out, header)
        for written in range(0, count, len(clip)):
            out.write(clip[: count - written].tobytes())
            clip["t"] += np.ptp(clip["t"]) + 1
            clip["x"] = (clip["x"] + sideways) % width


def command(arguments, k):
    """Return how a command went on input `k`, and its seconds after a run on the tiny input."""
    lines = json.dumps([[str(word) for word in arguments(size)] for size in (0, k)])
    ran = irispipe(lines, program=(sys.executable, "-P", "-c", TWICE))
    return ran, float(Path("seconds.txt").read_text())


def deployment(*tables, file="graph.toml", **edge):
    nodes = {f"n{i}": dict(table) for i, table in enumerate(tables)}
    for before, table in zip(nodes, list(nodes.values())[1:], strict=False):
        table["input"] = {"from": before, **edge}
    return write_deployment(nodes, file=file)


def pipeline(*tables, options=(), **edge):
    ran, summary = run(deployment(*tables, **edge), *options)
    return ran, summary["wall_s"]


def ivm(data, k):
    options = ("--calibration", data / "rotation/disk/calib.txt", "--pictures-every", 0)
    ran = irispipe("ivm", f"disk{k}.npy", *options, "--out", "ivm", "--overwrite")
    return ran, json.loads(Path("ivm/summary.json").read_text())["wall_s"]


def deployments(data, millions):
    filters = [{"type": f"dvs.{name}"} for name in ("hot_pixels", "refractory", "denoise")]
    binner, each = {"type": "dvs.binner"}, ("--processes", "each")

    def camera(k, kind="hd", **keys):
        return {"type": "dvs.file", "path": f"{kind}{k}.npy", **keys}

    def filtered(k, options=()):
        return pipeline(camera(k), *filters, binner, options=options, capacity=2)

    def iris(k):
        images = {"data": str(data / "cifar-10-batches-bin"), "split": "train"}
        source = {"type": "iris.emitter", **images, "count": int(500 * millions * k) or 10}
        return source, {"type": "aer.arbiter"}, {"type": "grove.voter", "model": "model"}

    def load(k):
        return {"type": "load.source", "count": int(3000 * millions * k)}, {"type": "load.sink"}

    def virtual(k):
        file = deployment(*load(k), file=f"virtual{k}.toml")
        return "run", file, "--clock", "virtual", "--out", "virtual", "--overwrite"

    return {
        "File → three filters → binner": filtered,
        "The same, a process each": lambda k: filtered(k, each),
        "File → binner, 100 events a packet": lambda k: pipeline(
            camera(k, "tenth", packet_size=100), binner
        ),
        "File → arbiter → CSV": lambda k: pipeline(
            camera(k), {"type": "aer.arbiter", "rate_hz": 1e9}, {"type": "sink.csv"}
        ),
        "Emitter → arbiter → voter": lambda k: pipeline(*iris(k)),
        "Load, a process each": lambda k: pipeline(*load(k), options=each),
        "Load, in virtual time": partial(command, virtual),
    }


def single_commands(data):
    """Return the arguments by command. `graph.toml` and `out` are those of the last `pipeline`."""
    cifar = data / "cifar-10-batches-bin"
    return {
        "check": ["graph.toml"],
        "demo": [],
        "examples": [],
        "grove train": [cifar / "data_batch_1.bin", "--method", "paper", "--out", "paper"],
        "grove eval": ["paper", cifar / "test_batch.bin"],
        "keys": ["rig", "lab"],
        "nodes": [],
        "report": ["out"],
        "reproduce iris": [cifar, "--only", "costs", "--seeds", 2],
        "reproduce ivm": ["--only", "figure", "--seeds", 1],
        "sweep": ["graph.toml", "--vary", "n0.count=1000,2000,3000"],
    }


def compare(card, name, job):
    _, (small, small_s), (large, large_s) = map(job, SIZES)
    cpu = ", ".join(f"{ran.user_s:.1f} + {ran.system_s:.1f} s" for ran in (small, large))
    detail = f"{small_s:.3f} s, {large_s:.3f} s; CPU {cpu}"
    card.row(f"{name}: time", large_s / small_s, "×", at_most=10, detail=detail)
    detail = f"{small.peak_mb:.0f} MB, {large.peak_mb:.0f} MB"
    card.row("… memory", large.peak_mb / small.peak_mb, "×", at_most=1.15, detail=detail)


def write_plainly(card):
    seconds, block = [], bytes(2**20)
    for k in SIZES[1:]:
        began = time.perf_counter()
        with Path(f"plain{k}").open("wb") as file:
            file.writelines([block] * (Path(f"hd{k}.npy").stat().st_size // len(block)))
        seconds.append(time.perf_counter() - began)
    for k in SIZES[1:]:
        Path(f"plain{k}").unlink()
    detail = "{:.3f} s, {:.3f} s".format(*seconds)
    card.row("Writing plain bytes: time", seconds[1] / seconds[0], "×", detail=detail)


def convert_and_read(card, suffix):
    def convert(k):
        return "convert", f"hd{k}.npy", f"{k}{suffix}", "--overwrite"

    compare(card, f"`convert` to {suffix}", partial(command, convert))
    compare(card, f"`info` on {suffix}", partial(command, lambda k: ("info", f"{k}{suffix}")))
    for k in SIZES:
        Path(f"{k}{suffix}").unlink()


def left_out(timed):
    """Return the commands and formats that have no row. Its imports are large, so it comes last."""
    import click

    from irispipe.cli.main import main
    from irispipe_nodes.recordings.writers import WRITERS

    context, names = click.Context(main), set()
    for name in main.list_commands(context):
        inner = getattr(main.get_command(context, name), "commands", [""])
        names |= {f"{name} {part}".strip() for part in inner}
    writers = {WRITERS[suffix] for suffix in FORMATS}
    return sorted(names - timed - UNTIMED) + [s for s in WRITERS if WRITERS[s] not in writers]


def main(millions=10.0):
    card, data = Scorecard(), data_folder()
    irispipe("convert", data / "recordings/gen41_evt3.raw", "hd.npy")
    irispipe("convert", data / "rotation/disk/events.txt", "disk.npy")
    batch = data / "cifar-10-batches-bin/data_batch_1.bin"
    irispipe("grove", "train", batch, "--method", "paper", "--out", "model")
    for name, clip, share in (("hd", "hd", 1), ("tenth", "hd", 0.1), ("disk", "disk", 0.5)):
        for k in SIZES:
            count = round(1e6 * millions * share * k) or 400_000
            repeat(f"{clip}.npy", f"{name}{k}.npy", count, sideways=37 * (clip == "hd"))
    write_plainly(card)
    for suffix in FORMATS:
        convert_and_read(card, suffix)
    compare(card, "`ivm`", partial(ivm, data))
    for name, job in deployments(data, millions).items():
        compare(card, name, job)
    for name, arguments in (singles := single_commands(data)).items():
        card.row(f"`{name}`", irispipe(*name.split(), *arguments).seconds, " s")
    missing = left_out({"convert", "info", "ivm", "run", *singles})
    card.row("Other commands and formats", len(missing), at_most=0, detail=", ".join(missing))
    card.finish()


if __name__ == "__main__":
    with scratch():
        main(*map(float, sys.argv[1:]))
