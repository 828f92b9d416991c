"""The `disk` recording from memory to a file in the page cache, and back. Best of three.

Replay reads ahead on a second core.
"""

import tempfile
from pathlib import Path

from irispipe import Graph
from tests.benchmarks.harness import Scorecard, data_folder


def best_s(graph, out):
    return min(graph.run(out=out, overwrite=True).summary["wall_s"] for _ in range(3))


def measure(card, name, graph, count, unit, compression):
    with tempfile.TemporaryDirectory() as folder:
        graph.add("tape", "mcap.record", input="source", compression=compression)
        record_s, path = best_s(graph, folder), Path(folder, "tape.mcap")
        again = Graph().add("source", "mcap.replay", path=path)
        replay_s = best_s(again.add("sink", "load.sink", input="source"), Path(folder, "again"))
        detail = f"{path.stat().st_size / count:.1f} bytes each"
    card.row(f"Record {name}, {compression}", count / record_s / 1000, unit, detail=detail)
    card.row(f"Replay {name}, {compression}", count / replay_s / 1000, unit)


def main():
    card = Scorecard()
    reader = Graph().add("file", "dvs.file", path=data_folder() / "rotation/disk/events.txt")
    with tempfile.TemporaryDirectory() as folder:
        packets = reader.collect("file").run(out=folder).outputs["file"]
    for compression in ("lz4", "zstd", "none"):
        graph = Graph().feed("source", packets)
        measure(card, "events", graph, sum(map(len, packets)), "k events/s", compression)
    graph = Graph().add("source", "load.source", count=5000)
    measure(card, "64-byte packets", graph, 5000, "k packets/s", "lz4")
    card.finish()


if __name__ == "__main__":
    main()
