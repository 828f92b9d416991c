"""Time from starting a command to its answer, or to the first packet at a pipeline's last node.

Kernels are cached. Each figure is the median of five runs.
"""

import statistics
from pathlib import Path

from tests.benchmarks.commands import irispipe, run, scratch
from tests.benchmarks.harness import Scorecard, data_folder
from tests.kit import write_deployment

FIRST = """
import time
from irispipe import Node, Payload

class First(Node):
    inputs = {"in": Payload}

    def on_packet(self, packet):
        self.results.setdefault("at_ns", time.perf_counter_ns())
"""


def median(measure):
    return statistics.median([measure() for _ in range(6)][1:])


def chain(*nodes):
    tables = [*nodes, {"type": "first.py:First"}]
    return {
        f"n{i}": table | ({"input": f"n{i - 1}"} if i else {}) for i, table in enumerate(tables)
    }


def first_packet_s(nodes, processes):
    ran, summary = run(write_deployment(nodes), "--processes", processes)
    return (summary["nodes"][list(nodes)[-1]]["results"]["at_ns"] - ran.began_ns) / 1e9


if __name__ == "__main__":
    card, data = Scorecard(), data_folder()
    small = data / "recordings/ncars_td.dat"
    with scratch():
        Path("first.py").write_text(FIRST)
        card.row("`--help`", median(lambda: irispipe("--help").seconds), " s", at_most=0.3)
        for file in (
            small,
            data / "recordings/davis346_short.aedat4",
            small.with_name("poster_rotation.txt"),
        ):
            seconds = median(lambda file=file: irispipe("info", file).seconds)
            card.row(f"`info` on a small {file.suffix} file", seconds, " s", at_most=1)
        irispipe("convert", data / "rotation/shapes/events.txt", "shapes.npy")
        irispipe("grove", "train", "builtin:shapes", "--method", "paper", "--out", "model")
        pipelines = {
            "file → denoise → binner → IVM": chain(
                {"type": "dvs.file", "path": "shapes.npy"},
                {"type": "dvs.denoise"},
                {"type": "dvs.binner"},
                {"type": "ivm.worker", "calibration": str(data / "rotation/shapes/calib.txt")},
            ),
            "emitter → arbiter → voter": chain(
                {"type": "iris.emitter", "data": "builtin:shapes", "count": 10},
                {"type": "aer.arbiter"},
                {"type": "grove.voter", "model": "model"},
                {"type": "load.delay", "service": "0s"},
            ),
        }
        for name, nodes in pipelines.items():
            for processes, label, limit in (("one", "one process", 1.5), ("each", "five", 3)):
                seconds = median(lambda n=nodes, p=processes: first_packet_s(n, p))
                card.row(f"First packet, {name}, in {label}", seconds, " s", at_most=limit)
    card.finish()
