"""IVM's speed and error on the real clips."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from irispipe_nodes.dvs.recording import Recording
from tests.benchmarks.harness import Scorecard, data_folder
from tests.nodes.ivm.scoring import REAL_TARGETS_DEG_S, error_deg_s, read_rotations


def time_clip(card, folder, scratch):
    events = Recording(folder / "events.txt").read()
    np.save(scratch / "events.npy", events.to_structured())
    seconds = (events.t[-1] - events.t[0]) / 1e6
    for processes in ("one", "each"):
        walls = []
        for turn in range(3):
            out = scratch / f"{folder.name}-{processes}-{turn}"
            command = [Path(sys.executable).with_name("irispipe"), "ivm", scratch / "events.npy"]
            command += ["--calibration", folder / "calib.txt", "--pictures-every", "0"]
            command += ["--processes", processes, "--out", out]
            subprocess.run(command, check=True, capture_output=True)
            walls.append(json.loads((out / "summary.json").read_text())["wall_s"])
        wall_s = np.median(walls)
        measure = f"{folder.name} against real time, --processes {processes}"
        detail = f"{seconds:.2f} s in {wall_s * 1e3:.0f} ms, median of 3"
        card.row(measure, seconds / wall_s, "×", at_least=10, detail=detail)
    error = error_deg_s(read_rotations(out / "rotation.csv"), np.loadtxt(folder / "truth.txt"))
    card.row(f"{folder.name} rotation error", error, "°/s", at_most=REAL_TARGETS_DEG_S[folder.name])


def main():
    clips, card = data_folder() / "rotation", Scorecard()
    with tempfile.TemporaryDirectory() as scratch:
        for name in REAL_TARGETS_DEG_S:
            time_clip(card, clips / name, Path(scratch))
    card.finish()


if __name__ == "__main__":
    main()
