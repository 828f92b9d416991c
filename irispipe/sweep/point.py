"""Runs one point, in whichever process or machine an executor has chosen."""

import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from irispipe.errors import InputError
from irispipe.files import SUMMARY
from irispipe.files.claims import locate
from irispipe.files.rule import Inputs
from irispipe.graph import Graph, apply_changes
from irispipe.launch.job import Job
from irispipe.measure.bottleneck import STARVED
from irispipe.node import settings_model
from irispipe.planning.wiring import wire
from irispipe.recorders import add_recorders
from irispipe.report.wording import warnings
from irispipe.result import RunFailed
from irispipe.sweep.figures import Figures, node_results, runtime_figures
from irispipe.sweep.inputs import digest, recording_inputs
from irispipe.sweep.space import PROCESSES, Combination, Point

SEED_STEP = 1_000_000
"""Added to each seed per repeat. It is large, so that no repeat takes the seed of another node."""
OUTCOME = "point.json"


@dataclass(frozen=True)
class SharedSettings:
    """What all points of a sweep, or of `--each`, share."""

    file: Path
    changes: tuple[str, ...] = ()
    processes: str | None = None
    duration: str | None = None
    clock: str = "real"
    keep_seeds: bool = False
    each: str | None = None
    """The key of `--each`. A point's value for it is a path from the deployment's folder."""
    record: tuple[str, ...] = ()
    trace: bool = False
    report: bool = False

    @property
    def takes_turns(self) -> bool:
        """Whether points run one at a time on a machine, since their timing is what is wanted."""
        return self.clock == "real" and not self.each

    def describe(self) -> dict[str, Any]:
        """Return what a page says of the setup."""
        return {
            "Deployment": str(self.file),
            "Changes": ", ".join(self.changes) or "none",
            "Clock": self.clock,
            "Processes": self.processes or "as the deployment or the point says",
            "Duration": self.duration or "until the sources end",
        }

    def changed_keys(self) -> set[str]:
        return {change.partition("=")[0].strip() for change in self.changes}


@dataclass
class Outcome:
    error: str | None = None
    runtime: Figures = field(default_factory=dict)
    results: Figures = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    bottleneck: str | None = None
    under_saturation: bool | None = None
    machine: str | None = None
    starved: bool = False
    """Whether a node spent much of the run waiting for a core."""
    inputs: dict[str, str] = field(default_factory=dict)
    """With `--each`: the digests of the recording's files, taken before the run."""

    @property
    def figures(self) -> Figures:
        return self.runtime | self.results

    def cells(self) -> dict[str, Any]:
        """Return its row of a table, by column."""
        status = "failed" if self.error else "ok"
        return vars(self) | self.figures | {"status": status, "warnings": " | ".join(self.warnings)}


def build_graph(shared: SharedSettings, point: Point) -> tuple[Graph, dict[str, Any]]:
    """Return a point's graph and the options of its run."""
    graph, values = Graph.load(shared.file), dict(point.combination)
    processes = values.pop(PROCESSES, shared.processes)
    recording = values.pop(shared.each or "", None)
    apply_changes(graph, (*shared.changes, *(f"{key}={text}" for key, text in values.items())))
    if shared.each and recording:
        graph.set(shared.each, str(graph.deployment.base / recording))
    add_recorders(graph, shared.record)
    if point.repeat and not shared.keep_seeds:
        _reseed(graph, point.repeat * SEED_STEP)
    options = {"processes": processes, "duration": shared.duration, "clock": shared.clock}
    # A new process for each recording would cost far more than a small one's work.
    return graph, options | {"in_caller": bool(shared.each), "trace": shared.trace}


def _reseed(graph: Graph, step: int) -> None:
    """Add `step` to every seed, which keeps equal seeds equal and different ones different."""
    for name, node in wire(graph.deployment).nodes.items():
        if node.service and node.service.distribution != "constant":
            graph.set(f"{name}.service.seed", node.service.seed + step)
        if "seed" in settings_model(node.node_type).model_fields:
            with graph.deployment.blame(name):
                seed = vars(node.node_type.configure(node.settings, graph.deployment.base))["seed"]
            if type(seed) is int:
                graph.set(f"{name}.seed", seed + step)


def check_point(shared: SharedSettings, combination: Combination) -> None:
    """Raise `InputError` if a point would be refused before it starts."""
    graph, options = build_graph(shared, Point(combination, 0))
    with tempfile.TemporaryDirectory() as folder:
        job = graph.prepare(out=folder, **options)
        job.withdraw()
        if shared.each:
            _refuse_shared_results(job)


def _refuse_shared_results(job: Job) -> None:
    """A result outside its run's folder would have the same path for every recording."""
    for node in job.plan.nodes.values():
        for path in node.writes:
            if not locate(job.out, path)[0].is_relative_to(job.out):
                with job.plan.deployment.blame(node.name):
                    raise InputError(
                        f"every recording would write {path}. Give a path inside the run's "
                        f'folder, such as "{path.name}".'
                    )


def run_point(shared: SharedSettings, point: Point, folder: Path) -> Outcome:
    """Run a point in `folder`. Any error is returned as the outcome, which then has no figures."""
    try:
        if point.check_only:
            check_point(shared, point.combination)
            return Outcome()
        with _wall_clock_lock() if shared.takes_turns else nullcontext():
            return _run(shared, point, folder)
    except (InputError, RunFailed) as error:
        return Outcome(str(error))
    except Exception as error:
        return Outcome(f"{type(error).__name__}: {error}")


def _run(shared: SharedSettings, point: Point, folder: Path) -> Outcome:
    graph, options = build_graph(shared, point)
    paths = recording_inputs(graph.deployment, *point.combination[0]) if shared.each else {}
    digests = {name: digest(path, Inputs()) for name, path in paths.items()}
    try:
        summary = graph.run(out=folder, overwrite=True, **options).summary
    finally:
        if shared.report and (folder / SUMMARY).exists():  # A run that failed has a page too.
            from irispipe.report.build import write_report

            write_report(folder)
    for name, node in summary["nodes"].items():
        if OUTCOME in node["files"]:
            raise InputError(
                f"node {name!r} writes {OUTCOME}, a name that irispipe uses. Rename it."
            )
    starved_s = max(node["starved_s"] or 0 for node in summary["nodes"].values())
    return Outcome(
        None,
        runtime_figures(summary),
        node_results(summary, [key for key, _ in point.combination]),
        warnings(summary),
        summary["bottleneck"]["node"] or summary["bottleneck"]["kind"],
        any(path["under_saturation"] for path in summary["paths"]),
        socket.gethostname(),
        starved_s > STARVED * summary["wall_s"],
        digests,
    )


@contextmanager
def _wall_clock_lock() -> Iterator[None]:
    """Run one wall-clock point at a time on this machine, over all of this user's sweeps."""
    folder = platformdirs.user_cache_path("irispipe", ensure_exists=True)
    lock = filelock.FileLock(folder / f"wall-clock-{socket.gethostname()}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print("Waiting for another wall-clock point on this machine.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
