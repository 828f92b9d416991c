from pathlib import Path

import numpy as np
import pytest

from irispipe import Graph, InputError
from irispipe_nodes.ivm.rotation import Rotation
from irispipe_nodes.ivm.truth import read_truth
from tests.nodes.ivm.scoring import clip


def test_poses_are_differentiated_in_the_camera_frame_whatever_their_sign():
    truth = clip()[1]
    signs = np.random.default_rng(0).choice([-1, 1], (len(truth), 1))
    np.savetxt("poses.txt", np.column_stack([truth[:, 0], 0 * truth[:, :3], signs * truth[:, 4:]]))
    np.testing.assert_allclose(read_truth(Path("poses.txt")), truth[25:-25, :4], atol=0.05)


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2 3\n0.5 1 2 4",
        "\ufeffTruth\r\nt;wx;wy;wz\r\n0;1;2;3\r\n0,5;1;2;4\r\n;;;\r\n",
        "t_us,wx,wy,wz,qx,qy,qz,qw\n0,1,2,3,0,0,0,1\n500000,1,2,4,0,0,0,1",
    ],
)
def test_a_truth_as_people_save_it(text):
    Path("truth.txt").write_bytes(text.encode())
    assert read_truth(Path("truth.txt")).tolist() == [[0, 1, 2, 3], [0.5, 1, 2, 4]]


@pytest.mark.parametrize("text", ["", "0 1 2 3\n1 1 2", "1 1 2 3\n0 1 2 3", "0 1 2 3 4 5 6\n" * 2])
def test_a_wrong_truth_is_refused(text):
    Path("truth.txt").write_text(text)
    with pytest.raises(InputError, match=r"truth\.txt: .*t wx wy wz"):
        read_truth(Path("truth.txt"))


def test_an_untrusted_value_changes_neither_the_plot_nor_the_score():
    Path("truth.txt").write_text("0 1 1 1\n1 1 1 1")
    plots = []
    for wild in (1.0, 50.0):
        values = [(1.01, True), (wild, False), (0.99, True)]
        graph = Graph("plot")
        graph.feed("ivm", [Rotation(n, n + 1, w, w, w, ok) for n, (w, ok) in enumerate(values)])
        graph.add("plot", "ivm.plot", input="ivm", truth="truth.txt")
        result = graph.run(out=str(wild))
        error = result.summary["nodes"]["plot"]["results"]["error_deg_s"]
        assert error == pytest.approx(np.degrees(0.01))
        plots.append((result.out / "plot.png").read_bytes())
    assert plots[0] == plots[1]
