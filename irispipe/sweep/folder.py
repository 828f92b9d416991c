"""A sweep's folder. It keeps each point as it ends, and refuses to mix two experiments."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from irispipe.errors import InputError
from irispipe.files import LEDGER, RECORDS, SUMMARY
from irispipe.files.folder import ResultFolder
from irispipe.files.ledger import Ledger
from irispipe.sweep.inputs import find_inputs
from irispipe.sweep.manifest import FORMAT_VERSION, Manifest
from irispipe.sweep.point import Outcome, SharedSettings
from irispipe.sweep.space import Point, read_scale

MANIFEST, POINTS, OUTCOME, PAGE = "sweep.json", "points", "point.json", "report.html"
POINT_TABLE, SPREAD_TABLE, SEARCH_TABLE = "sweep.csv", "spread.csv", "search.csv"
PLOTS = ("plot.png", "plot.svg")
_POINT_NAME = re.compile(r"(.*-)?[0-9a-f]{8}-\d+")


class SweepFolder(ResultFolder):
    """The folder of a new sweep, or of one to resume. Raises `InputError` if it can be neither.

    `axes` has each key's values, and `outputs` the names of the tables and plots to be written.
    """

    def __init__(
        self,
        out: Path | None,
        shared: SharedSettings,
        axes: dict[str, list[str]],
        outputs: list[str],
        overwrite: bool,
    ) -> None:
        paths = find_inputs(shared, axes)
        super().__init__(
            out, f"{shared.file.stem}-sweep", overwrite, [shared.file, *paths.values()]
        )
        self.axes = axes
        self.done: dict[Point, Outcome] = {}
        """Points that failed in an earlier command are not here, so that they run again."""
        self._point_ledgers: dict[str, Ledger] = {}
        self.check(MANIFEST, *outputs, overwrite=True)  # This is quick, unlike digesting inputs.
        self._manifest = Manifest(shared, list(axes), paths, self.inputs)
        self._check_earlier_results(outputs)

    def is_ours(self, file: Path) -> bool:
        """Each point is a run, so its folder has a ledger of its own."""
        if not file.parent.is_relative_to(self.root / POINTS):
            return super().is_ours(file)
        point, *inner = file.relative_to(self.root / POINTS).parts
        if not inner or not _POINT_NAME.fullmatch(point):
            return False
        if point not in self._point_ledgers:
            self._point_ledgers[point] = Ledger(self.root / POINTS / point)
            self._point_ledgers[point].refresh()
        return inner[0] in (LEDGER, OUTCOME) or self._point_ledgers[point].is_ours(file)

    def _check_earlier_results(self, outputs: list[str]) -> None:
        if self.overwrite or not (self.root / MANIFEST).exists():
            self.check(POINTS, *outputs)
            if not self.overwrite and self.is_ours(self.root / SUMMARY):
                self.refuse_earlier_run()
        elif difference := self._manifest.resume(self.root / MANIFEST, self._outcome_files()):
            advice = "Choose another folder"
            with suppress(InputError):
                self.check(POINTS, overwrite=True)
                advice += ", or --overwrite"
            raise InputError(
                f"{self.root} holds a sweep with a different {difference}, so the points can't be "
                f"compared. {advice}."
            )

    def _outcome_files(self) -> list[Path]:
        return list(self.root.glob(f"{POINTS}/*/{OUTCOME}"))

    def begin(self) -> None:
        """Discard the earlier sweep or load its points. Until now nothing has been changed."""
        # Tables and plots always go, so that none outlives the points that it was made from.
        derived = (POINT_TABLE, SPREAD_TABLE, SEARCH_TABLE, PAGE, *PLOTS)
        self.clear(*derived, *(POINTS, *RECORDS) if self.overwrite else ())
        with self.writing(MANIFEST) as draft:
            _write_json(draft, self._manifest.content)
        for file in self._outcome_files():
            with suppress(ValueError, LookupError, TypeError):  # A damaged point runs again.
                record = json.loads(file.read_bytes())
                combination = tuple((key, record["values"][key]) for key in self.axes)
                if not (outcome := Outcome(**record["outcome"])).error:
                    self.done[Point(combination, record["repeat"])] = outcome

    def keep(self, point: Point, outcome: Outcome) -> None:
        draft, folder = self.scratch / OUTCOME, self.root / POINTS / point.name
        values = dict(point.combination)
        _write_json(draft, {"values": values, "repeat": point.repeat, "outcome": vars(outcome)})
        folder.mkdir(parents=True, exist_ok=True)
        draft.replace(folder / OUTCOME)
        self.done[point] = outcome

    def values(self, key: str) -> list[str]:
        """Return the values of a key that have run. Numbers are sorted, and names stay as given."""
        run = {dict(point.combination)[key] for point in self.done}
        listed = [text for text in dict.fromkeys([*self.axes[key], *sorted(run)]) if text in run]
        if scale := read_scale(listed):
            return [text for _, text in sorted(zip(scale.positions, listed, strict=True))]
        return listed

    def rows(self) -> list[tuple[Point, Outcome]]:
        """Return the points that are done, in the order of the tables."""
        ranks = {key: {text: n for n, text in enumerate(self.values(key))} for key in self.axes}

        def order(point: Point) -> tuple[list[int], int]:
            return [ranks[key][text] for key, text in point.combination], point.repeat

        return [(point, self.done[point]) for point in sorted(self.done, key=order)]


def _write_json(path: Path, record: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n")
