from pathlib import Path

import numpy as np
import pytest

from irispipe_nodes.dvs.recording import Recording
from tests.nodes.dvs.streams import rows
from tests.nodes.recordings import samples


@pytest.mark.parametrize(("filler", "damaged"), [(0x9999, False), (0x9998, True)])
def test_a_lucid_cameras_padding_may_stand_anywhere_and_is_no_damage(filler, damaged):
    words = [0x8001, 0x6005, 0x0003, 0x2807, 0x3010, 0x4001, 0x5002]
    padded = np.array([each for word in words for each in (filler, word, filler)], "<u2")
    samples.raw(Path("a.raw"), "EVT3", padded)
    recording = Recording("a.raw")
    assert rows(recording.read()) == [(4101, 7, 3, 1), (4101, 16, 3, 0), (4101, 29, 3, 0)]
    assert ["damaged" in line for line in recording.warnings] == [True] * damaged
