import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.nodes.ivm.scoring import CAMERA, REAL_TARGETS_DEG_S, clip, error_deg_s, read_rotations


def ivm(*arguments, status=0):
    command = [Path(sys.executable).with_name("irispipe"), "ivm", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return " ".join(done.stderr.split())


def files(folder):
    paths = [*Path(folder).glob("*.csv"), *Path(folder).glob("*/*")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def recording():
    events, lens = clip()[0].to_structured(), CAMERA.calibration()
    events["t"] += 1_700_000_000_000_000
    np.save("events.npy", events)
    Path("calib.txt").write_text(f"{lens.fx} {lens.fy} {lens.cx} {lens.cy} 0 0 0 0 0\n")
    return events


@pytest.mark.parametrize("name", REAL_TARGETS_DEG_S)
def test_rotation_error_on_real_recordings(data, name):
    folder = data / "rotation" / name
    ivm(folder / "events.txt", "--calibration", folder / "calib.txt", "--out", "out")
    error = error_deg_s(read_rotations("out/rotation.csv"), np.loadtxt(folder / "truth.txt"))
    assert error <= REAL_TARGETS_DEG_S[name]


def test_results_are_the_same_bytes_for_any_placement_and_packet_size(recording):
    common = "events.npy", "--calibration", "calib.txt"
    ivm(*common, "--out", "one", "--processes", "one")
    ivm(*common, "--out", "each", "--processes", "each", "--set", "camera.packet_size=997")
    assert files("one") == files("each")
    assert {"events/000009.png", "intensity/000009.png", "flow/000009.png"} < files("one").keys()
    header, first, *_, last = Path("one/rotation.csv").read_text().splitlines()
    assert header == "t_start_us,t_end_us,wx,wy,wz,trusted"
    assert first.startswith(f"{recording['t'][0]},{recording['t'][0] + 25_000},")
    assert last.split(",")[1::4] == [str(recording["t"][-1] + 1), "1"]


def test_without_a_calibration_it_says_why_there_is_no_rotation(recording):
    assert "needs the camera's calibration" in ivm("events.npy", "--out", "out")
    assert not list(Path("out").glob("rotation*"))
    with Image.open("out/intensity/000009.png") as picture:
        assert picture.size == (100, 72)


def test_a_calibration_of_another_sensor_is_refused(recording):
    Path("calib.txt").write_text("200 200 120 90")
    message = ivm("events.npy", "--calibration", "calib.txt", "--out", "out", status=2)
    assert "calib.txt" in message
    assert "240×180" in message
    assert "Traceback" not in message
    assert not Path("out").exists()
