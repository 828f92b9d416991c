"""Each job from the command line on one input and on ten times as much.

The events are `disk` played again and again, the images CIFAR-10's test set. Time includes
start-up, and for a deployment the detail gives `wall_s`, which doesn't. Memory is the largest
process's peak. The small input does not fill the edges, which may hold 32 MB each.
"""

from pathlib import Path

import numpy as np

from tests.benchmarks.commands import irispipe, run, scratch
from tests.benchmarks.harness import Scorecard, data_folder
from tests.kit import write_deployment

LAPS = 4


def repeat(file, laps):
    """Write the clip `laps` times over. Its small pieces keep this process's own memory small."""
    clip = np.load("clip.npy")
    with Path(file).open("wb") as out:
        header = np.lib.format.header_data_from_array_1_0(clip) | {"shape": (laps * len(clip),)}
        np.lib.format.write_array_header_1_0(out, header)
        for _ in range(laps):
            out.write(clip.tobytes())
            clip["t"] += clip["t"][-1] - clip["t"][0] + 1


def pipeline(*tables, options=()):
    nodes = {f"n{i}": t | ({"input": f"n{i - 1}"} if i else {}) for i, t in enumerate(tables)}
    return run(write_deployment(nodes), *options)


def jobs(data):
    calibration, images = data / "rotation/disk/calib.txt", data / "cifar-10-batches-bin"
    filters = [{"type": f"dvs.{name}"} for name in ("hot_pixels", "refractory", "denoise")]
    binner, each = {"type": "dvs.binner"}, ("--processes", "each")

    def camera(k, **keys):
        return {"type": "dvs.file", "path": f"{k}.npy", **keys}

    def iris(k):
        source = {
            "type": "iris.emitter",
            "data": str(images / "test_batch.bin"),
            "count": 1000 * k or 10,
        }
        return source, {"type": "aer.arbiter"}, {"type": "grove.voter", "model": "model"}

    def load(k):
        return {"type": "load.source", "count": 30_000 * k}, {"type": "load.sink"}

    def command(*arguments):
        return irispipe(*arguments), None

    ivm = ("--calibration", calibration, "--pictures-every", 0)
    return {
        "`convert` to CSV": lambda k: command("convert", f"{k}.npy", f"{k}.csv"),
        "`convert` to AEDAT 4": lambda k: command("convert", f"{k}.npy", f"{k}.aedat4"),
        "`info` on CSV": lambda k: command("info", f"{k}.csv"),
        "`info` on AEDAT 4": lambda k: command("info", f"{k}.aedat4"),
        "`ivm`": lambda k: command("ivm", f"{k}.npy", *ivm),
        "File → three filters → binner": lambda k: pipeline(camera(k), *filters, binner),
        "The same, a process each": lambda k: pipeline(camera(k), *filters, binner, options=each),
        "File → binner, 100 events a packet": lambda k: pipeline(
            camera(k, packet_size=100), binner
        ),
        "File → arbiter → CSV": lambda k: pipeline(
            camera(k), {"type": "aer.arbiter"}, {"type": "sink.csv"}
        ),
        "Emitter → arbiter → voter": lambda k: pipeline(*iris(k)),
        "Load, a process each": lambda k: pipeline(*load(k), options=each),
        "Load, in virtual time": lambda k: pipeline(*load(k), options=("--clock", "virtual")),
    }


if __name__ == "__main__":
    card, data = Scorecard(), data_folder()
    with scratch():
        irispipe("convert", data / "rotation/disk/events.txt", "clip.npy")
        batch = data / "cifar-10-batches-bin/data_batch_1.bin"
        irispipe("grove", "train", batch, "--method", "paper", "--out", "model")
        for k in (0, 1, 10):
            repeat(f"{k}.npy", max(LAPS * k, 1))
        for name, job in jobs(data).items():
            _, (small, first), (large, second) = job(0), job(1), job(10)  # The first one compiles.
            detail = f"{small.seconds:.2f} s, {large.seconds:.2f} s"
            if first and first["clock"] == "real":
                detail += f"; `wall_s` {first['wall_s']:.3f}, {second['wall_s']:.3f}"
            card.row(f"{name}: time", large.seconds / small.seconds, "×", at_most=10, detail=detail)
            detail = f"{small.peak_mb:.0f} MB, {large.peak_mb:.0f} MB"
            card.row("… memory", large.peak_mb / small.peak_mb, "×", at_most=1.15, detail=detail)
    card.finish()
