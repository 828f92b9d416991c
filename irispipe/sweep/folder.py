"""A sweep's folder. It keeps each point as it ends, and refuses to mix two experiments."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from irispipe.errors import InputError
from irispipe.files import LEDGER, RECORDS, SUMMARY
from irispipe.files.folder import ResultFolder
from irispipe.files.ledger import Ledger
from irispipe.files.rule import Inputs
from irispipe.sweep.inputs import changed_since_first_release, digest, find_inputs
from irispipe.sweep.point import Outcome, Setup, build
from irispipe.sweep.space import Point, positions

FORMAT_VERSION = 1
MANIFEST, POINTS, OUTCOME = "sweep.json", "points", "point.json"
TABLE, SPREAD, ANSWERS, PAGE = "sweep.csv", "spread.csv", "search.csv", "report.html"
PLOTS = ("plot.png", "plot.svg")
DERIVED = (TABLE, SPREAD, ANSWERS, PAGE, *PLOTS)
_POINT_NAME = re.compile(r"(.*-)?[0-9a-f]{8}-\d+")


class SweepResults(ResultFolder):
    """Each point's folder has a ledger of its own."""

    @cached_property
    def _points(self) -> dict[str, Ledger]:
        return {}

    def is_ours(self, file: Path) -> bool:
        if not file.parent.is_relative_to(self.root / POINTS):
            return super().is_ours(file)
        point, *inner = file.relative_to(self.root / POINTS).parts
        if not inner or not _POINT_NAME.fullmatch(point):
            return False
        if point not in self._points:
            self._points[point] = Ledger(self.root / POINTS / point)
            self._points[point].read()
        return inner[0] in (LEDGER, OUTCOME) or self._points[point].is_ours(file)


class SweepFolder:
    def __init__(
        self, results: ResultFolder, axes: dict[str, list[str]], manifest: dict[str, Any]
    ) -> None:
        self._manifest = manifest
        self.results, self.root, self.axes = results, results.root, axes
        self.done: dict[Point, Outcome] = {}
        """Earlier points that failed are not here, so that they run again."""

    def keep(self, point: Point, outcome: Outcome) -> None:
        record = {"values": dict(point.cell), "repeat": point.repeat, "outcome": vars(outcome)}
        draft, folder = self.results.scratch / OUTCOME, self.root / POINTS / point.name
        _write_json(draft, record)
        folder.mkdir(parents=True, exist_ok=True)
        draft.replace(folder / OUTCOME)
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

    def begin(self) -> None:
        """Discard the earlier sweep or load its points. Until now nothing has been changed."""
        # Tables and plots go at once, so that none outlives the points that it was made from.
        self.results.clear(*DERIVED, *(POINTS, *RECORDS) if self.results.overwrite else ())
        with self.results.writing(MANIFEST) as draft:
            _write_json(draft, self._manifest)
        for file in self.root.glob(f"{POINTS}/*/{OUTCOME}"):
            with suppress(ValueError, LookupError, TypeError):  # Then the point runs again.
                record = json.loads(file.read_bytes())
                cell = tuple((key, record["values"][key]) for key in self.axes)
                if not (outcome := Outcome(**record["outcome"])).error:
                    self.done[Point(cell, record["repeat"])] = outcome


@contextmanager
def open_folder(
    out: Path | None, setup: Setup, axes: dict[str, list[str]], tables: list[str], overwrite: bool
) -> Iterator[SweepFolder]:
    """Start a sweep in `out`, or take up the one that is there. It will write `tables`."""
    paths = find_inputs(setup, axes)
    name = f"{setup.file.stem}-sweep"
    results = SweepResults(out, name, overwrite, [setup.file, *paths.values()])
    results.check(MANIFEST, *tables, overwrite=True)
    manifest = _describe(setup, axes)
    manifest["inputs"] = {key: digest(path, results.inputs) for key, path in paths.items()}
    if overwrite or not (results.root / MANIFEST).exists():
        results.check(POINTS, *tables)
        if not overwrite and results.is_ours(results.root / SUMMARY):
            results.refuse_earlier_run()
    elif change := _take_up(results.root, manifest, paths, results.inputs):
        refusal = (
            f"{results.root} holds a sweep with a different {change}, so the points can't be "
            "compared. Choose another folder"
        )
        try:
            results.check(POINTS, overwrite=True)
        except InputError:
            raise InputError(f"{refusal}.") from None
        raise InputError(f"{refusal}, or --overwrite.")
    with results:
        yield SweepFolder(results, axes, manifest)


def _describe(setup: Setup, axes: dict[str, list[str]]) -> dict[str, Any]:
    """Return the settings that a point's figures depend on, besides its own values."""
    deployment = build(setup, Point((), 0))[0].deployment
    shared = {
        "irispipe version": version("irispipe"),
        "deployment": json.loads(json.dumps(deployment.nodes, default=str)),
        "set of varied keys": sorted(axes),
        "--processes": setup.processes,
        "--duration": setup.duration,
        "--clock": setup.clock,
        "--keep-seeds": setup.keep_seeds,
    }
    return {"shared": shared}


def _take_up(
    root: Path, manifest: dict[str, Any], paths: dict[str, Path], inputs: Inputs
) -> str | None:
    """Name what differs in the earlier sweep, if anything. Add its inputs to `manifest`."""
    earlier = json.loads((root / MANIFEST).read_bytes())
    if earlier["format_version"] != FORMAT_VERSION:
        return "format"
    for part in ("shared", "inputs"):
        then, now = earlier.get(part, {}), manifest[part]
        if changed := [name for name in then if name in now and then[name] != now[name]]:
            return str(changed[0])
        manifest[part] = then | now
    if "inputs" not in earlier:
        if any(map(_has_older_loss, root.glob(f"{POINTS}/*/{OUTCOME}"))):
            return "way of counting loss (that of release 0.1.0)"
        records = [root / MANIFEST, *root.glob(f"{POINTS}/*/{OUTCOME}")]
        since_s = min(file.stat().st_mtime for file in records)
        known = {Path(name).expanduser(): text for name, text in earlier["files"].items()}
        for name, path in paths.items():
            old = known.get(Path(name), known.get(path))
            if changed_since_first_release(path, old, since_s, inputs):
                return name
    return None


def _has_older_loss(file: Path) -> bool:
    """Release 0.1.0 gave the worst edge's loss alone, which is all loss only in a simple run."""
    with suppress(ValueError, LookupError, TypeError):
        outcome = json.loads(file.read_bytes())["outcome"]
        lossy = [
            key for key, share in outcome["runtime"].items() if key.endswith(".loss") and share
        ]
        return len(lossy) > 1 or any(key.endswith(".dropped") for key in outcome["results"])
    return False


def _write_json(path: Path, record: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n")
