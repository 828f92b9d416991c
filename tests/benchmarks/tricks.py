"""A speed trick stays only if, alone, it gains a quarter or more on a pipeline that users run.

Each trick is switched off by a small edit to a copy of the source, which every process of the run
imports. A figure is the time without the trick over the time with it, as the median of pairs of
runs in alternating order. There are two pairs, or six unless all lie on one side of the target by a
tenth. The target applies to a trick's best pipeline. Both runs must count the same results, and a
run that compiled a kernel is repeated. `control` changes nothing, and so shows the noise.

The inputs are public recordings, repeated, and CIFAR-10. Pipelines in one process use the Python
API, unless the trick concerns a process's start; the others use `irispipe run`. Latency is that of
the path with the most packets.

    python -m tests.benchmarks.tricks [--rounds N] [--keep FOLDER] [--check] [TRICK...]
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from irispipe_nodes.jit import cache as kernel_cache
from tests.benchmarks.commands import irispipe, run
from tests.benchmarks.harness import Scorecard
from tests.benchmarks.tricks_pipelines import make_inputs, pipelines
from tests.benchmarks.tricks_switches import TRICKS
from tests.kit import write_deployment

ROOT = Path(__file__).absolute().parents[2]
PACKAGES = ("irispipe", "nodes/irispipe_nodes", "tests/benchmarks/plain")
LEAST_GAIN = 1.25
MOST_PAIRS = 6
FIGURES = {
    "wall_s": "`wall_s`",
    "command": "the command's time",
    "p50": "median latency",
    "p99": "p99 latency",
}
RUNNER = """
import json, sys
import irispipe, irispipe_nodes

assert all(package.__file__.startswith(sys.argv[1]) for package in (irispipe, irispipe_nodes))
for line in sys.stdin:
    graph = irispipe.Graph()
    for name, table in json.loads(line).items():
        graph.add(name, table.pop("type"), **table)
    graph.run(out="out", processes="one")
    print(flush=True)
"""


def occurs_once(file, text):
    path = ROOT / ("nodes" if file.startswith("irispipe_nodes") else "") / file
    return path.exists() and path.read_text().count(text) == 1


def copy_source(folder, edits):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, folder / Path(package).name)
    for file, old, new in edits:
        assert occurs_once(file, old)
        (folder / file).write_text((folder / file).read_text().replace(old, new))


class Build:
    """A copy of the source with its own kernel cache, and a process that runs graphs from it."""

    def __init__(self, folder, cache):
        self._cache = cache
        self._env = os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(cache)}
        self._folder, self._runner = folder, None

    def kernels(self):
        return {path.name for path in self._cache.glob("kernels/*")}

    def measure(self, pipeline):
        """Return the pipeline's figure in seconds, and its nodes' counts."""
        before, result = self.kernels(), self._run(pipeline)
        return result if self.kernels() == before else self._run(pipeline)

    def warm_up(self, pipeline):
        """Run a graph once, so that the process that runs graphs has loaded all that it needs."""
        if not pipeline.fresh:
            self._run(pipeline)

    def _run(self, pipeline):
        shutil.rmtree("out", ignore_errors=True)
        if pipeline.command:
            Path("out").mkdir()
            return irispipe(*pipeline.command, env=self._env).seconds, {}
        if pipeline.fresh:
            file = write_deployment(pipeline.nodes)
            ran, summary = run(file, "--processes", pipeline.processes, env=self._env)
        else:
            summary = self._run_graph(pipeline)
        counts = {
            (name, key): value
            for name, node in summary["nodes"].items()
            for key, value in node["results"].items()
            if type(value) is int and key != "packets"  # The same data may be cut differently.
        }
        if pipeline.figure in ("p50", "p99"):
            path = max(summary["paths"], key=lambda path: path["packets"])
            return path["latency_us"][pipeline.figure] / 1e6, counts
        return ran.seconds if pipeline.figure == "command" else summary["wall_s"], counts

    def _run_graph(self, pipeline):
        command, pipe = [sys.executable, "-P", "-c", RUNNER, self._folder], subprocess.PIPE
        self._runner = self._runner or subprocess.Popen(
            command, env=self._env, stdin=pipe, stdout=pipe, text=True
        )
        print(json.dumps(pipeline.nodes), file=self._runner.stdin, flush=True)
        if not self._runner.stdout.readline():
            sys.exit(f"{pipeline.title} failed")
        return json.loads(Path("out/summary.json").read_text())

    def close(self):
        if self._runner:
            self._runner.communicate()


@contextlib.contextmanager
def built(edits, cache):
    with tempfile.TemporaryDirectory() as folder:
        copy_source(Path(folder), edits)
        with contextlib.closing(Build(folder, cache)) as build:
            yield build


def in_doubt(gains):
    return min(gains) < 1.1 * LEAST_GAIN and max(gains) > 0.9 * LEAST_GAIN


def compare(on, off, pipeline, rounds):
    """Return the trick's gain on a pipeline, and the detail of its row."""
    pairs, gains = [], []
    while len(pairs) < rounds or (in_doubt(gains) and len(pairs) < MOST_PAIRS):
        ran = {build: build.measure(pipeline) for build in (on, off)[:: (-1) ** len(pairs)]}
        (with_s, expected), (without_s, counts) = ran[on], ran[off]
        if differing := [key for key in expected if counts.get(key) != expected[key]]:
            sys.exit(f"{pipeline.title} gave other results without the trick: {differing}")
        pairs.append((with_s, without_s))
        gains.append(without_s / with_s)
    with_ms, without_ms = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    detail = f"{FIGURES[pipeline.figure]} {with_ms:,.2f} ms, and {without_ms:,.2f} without; "
    detail += f"{len(pairs)} pairs, from {min(gains):.2f}× to {max(gains):.2f}×"
    return statistics.median(gains), detail


def _lend(source, target):
    with contextlib.suppress(FileExistsError):
        os.link(source, target)


def measure_trick(name, chosen, rounds):
    """Both sides get new processes, so that their memory has the same history."""
    trick, shared, own = TRICKS[name], Path("caches/on").absolute(), Path("caches", name).absolute()
    with built([], shared) as on:
        for pipeline in chosen:
            make_inputs(pipeline)
            on.warm_up(pipeline)
        # Kernels are filed by a hash of their source, so those that no edit touches can be lent.
        shutil.copytree(shared, own, copy_function=_lend, dirs_exist_ok=True)
        with built(trick.edits, own) as off:
            for pipeline in chosen:
                off.warm_up(pipeline)
            results = [compare(on, off, pipeline, rounds) for pipeline in chosen]
            if trick.compiled and off.kernels() <= on.kernels():
                sys.exit(f"The edits for {name} changed no kernel that its pipelines use.")
    return results


def try_trick(card, name, rounds):
    trick = TRICKS[name]
    chosen = [pipelines()[key] for key in trick.pipelines]
    results = measure_trick(name, chosen, rounds)
    rows = list(zip(chosen, results, strict=True))
    best = max(gain for _, (gain, _) in rows)
    for pipeline, (gain, detail) in rows:
        title = pipeline.title + ", a process each" * (pipeline.processes == "each")
        target = LEAST_GAIN if trick.scored and gain == best else None
        card.row(f"`{name}`: {title}", gain, "×", at_least=target, detail=detail)


def main():
    parser = argparse.ArgumentParser(epilog=f"The tricks: {', '.join(TRICKS)}.")
    parser.add_argument("tricks", nargs="*", default=list(TRICKS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder that keeps inputs and compiled kernels")
    parser.add_argument("--check", action="store_true", help="only see that every edit applies")
    options = parser.parse_args()
    if unknown := set(options.tricks) - set(TRICKS):
        parser.error(f"No trick is named {', '.join(unknown)}. Choose from: {', '.join(TRICKS)}.")
    edits = (edit for name in options.tricks for edit in TRICKS[name].edits)
    if stale := [f"{file}: {old!r}" for file, old, _ in edits if not occurs_once(file, old)]:
        sys.exit("\n".join(["Mend tricks_switches.py. These don't occur exactly once:", *stale]))
    if options.check:
        return
    card = Scorecard()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        (cache := folder / "caches/on").mkdir(parents=True, exist_ok=True)
        if compiled := kernel_cache.folder():
            shutil.copytree(compiled, cache / "kernels", dirs_exist_ok=True)
        with contextlib.chdir(folder):
            for name in options.tricks:
                try_trick(card, name, options.rounds)
    card.finish()


if __name__ == "__main__":
    main()
