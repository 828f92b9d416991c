"""A sweep's folder. It keeps each point as it ends, and refuses to mix two experiments."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from irispipe.errors import InputError
from irispipe.files import prepare_folder
from irispipe.sweep.point import Outcome, Setup, build
from irispipe.sweep.space import Point, positions

FORMAT_VERSION = 1
MANIFEST, POINTS, OUTCOME = "sweep.json", "points", "point.json"
TABLE, SPREAD, ANSWERS, PAGE = "sweep.csv", "spread.csv", "search.csv", "report.html"
PLOTS = ("plot.png", "plot.svg")
DERIVED = (TABLE, SPREAD, ANSWERS, PAGE, *PLOTS)
DIGEST_BYTES = 2**20


class SweepFolder:
    def __init__(self, root: Path, axes: dict[str, list[str]]) -> None:
        self.root, self.axes = root, axes
        self.done: dict[Point, Outcome] = {}
        """Earlier points that failed are not here, so that they run again."""

    def keep(self, point: Point, outcome: Outcome) -> None:
        record = {"values": dict(point.cell), "repeat": point.repeat, "outcome": vars(outcome)}
        _write_json(self.root / POINTS / point.name / OUTCOME, record)
        self.done[point] = outcome

    def values(self, key: str) -> list[str]:
        """Return the values that have been run: by size if they have one, and else as given."""
        run = {dict(point.cell)[key] for point in self.done}
        listed = [text for text in dict.fromkeys([*self.axes[key], *sorted(run)]) if text in run]
        scale = positions(listed)
        return [text for _, text in sorted(zip(scale[0], listed, strict=True))] if scale else listed

    def rows(self) -> list[tuple[Point, Outcome]]:
        ranks = {key: {text: n for n, text in enumerate(self.values(key))} for key in self.axes}
        return sorted(
            self.done.items(),
            key=lambda row: ([ranks[key][text] for key, text in row[0].cell], row[0].repeat),
        )

    def load(self) -> None:
        for file in self.root.glob(f"{POINTS}/*/{OUTCOME}"):
            with suppress(ValueError, LookupError, TypeError):  # Then the point runs again.
                record = json.loads(file.read_bytes())
                cell = tuple((key, record["values"][key]) for key in self.axes)
                if not (outcome := Outcome(**record["outcome"])).error:
                    self.done[Point(cell, record["repeat"])] = outcome


@contextmanager
def open_folder(
    out: Path | None, setup: Setup, axes: dict[str, list[str]], overwrite: bool
) -> Iterator[SweepFolder]:
    """Start a sweep in `out`, or take up the one that is there."""
    root = prepare_folder(out, f"{setup.file.stem}-sweep", overwrite)
    try:
        lock = filelock.FileLock(root / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another sweep is running in {root}. Choose another folder.") from None
    with lock:
        manifest = _describe(setup, axes)
        if overwrite:
            shutil.rmtree(root / POINTS, ignore_errors=True)
        elif (root / MANIFEST).exists():
            manifest["files"] = _compare(root / MANIFEST, manifest) | manifest["files"]
        elif taken := [name for name in (POINTS, *DERIVED) if (root / name).exists()]:
            raise InputError(f"{root / taken[0]} exists. Choose another folder, or --overwrite.")
        for name in DERIVED if overwrite else ():
            (root / name).unlink(missing_ok=True)
        _write_json(root / MANIFEST, manifest)
        folder = SweepFolder(root, axes)
        folder.load()
        yield folder


def _describe(setup: Setup, axes: dict[str, list[str]]) -> dict[str, Any]:
    """Return all that a point's figures depend on, besides its own values."""
    deployment = build(setup, Point((), 0))[0].deployment
    varied = [text.strip("\"'") for values in axes.values() for text in values]
    files = {}
    for text in _texts([deployment.nodes, varied]):
        name = text.rpartition(".py:")[0] + ".py" if ".py:" in text else text
        with suppress(OSError, ValueError, RuntimeError):
            if (path := deployment.base / Path(name).expanduser()).is_file():
                files[name] = _digest(path)
    shared = {
        "irispipe version": version("irispipe"),
        "deployment": json.loads(json.dumps(deployment.nodes, default=str)),
        "set of varied keys": sorted(axes),
        "--processes": setup.processes,
        "--duration": setup.duration,
        "--clock": setup.clock,
        "--keep-seeds": setup.keep_seeds,
    }
    return {"shared": shared, "files": files}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.sha256(file.read(DIGEST_BYTES)).hexdigest()[:16]}"


def _compare(file: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Refuse an earlier sweep of something else. Return the digests of the files that it read."""
    try:
        earlier = json.loads(file.read_bytes())
        changed = ["format"] if earlier["format_version"] != FORMAT_VERSION else []
        for part in () if changed else ("shared", "files"):
            then, now = earlier[part], manifest[part]
            changed += [name for name in then if name in now and then[name] != now[name]]
    except (ValueError, LookupError, TypeError):
        changed = ["format"]
    if changed:
        raise InputError(
            f"{file.parent} holds a sweep with a different {changed[0]}, so the points can't be "
            "compared. Choose another folder, or --overwrite."
        )
    return dict(earlier["files"])


def _write_json(path: Path, record: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.json")
    partial.write_text(json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n")
    partial.replace(path)
