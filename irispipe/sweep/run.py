"""A whole sweep: checks it, runs the points that its folder lacks, and reports."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from irispipe.errors import InputError, suggest
from irispipe.report.units import format_count
from irispipe.sweep.executors import Runner, open_runner
from irispipe.sweep.figures import format_figure
from irispipe.sweep.folder import (
    ANSWERS,
    PAGE,
    PLOTS,
    POINTS,
    SPREAD,
    TABLE,
    SweepFolder,
    open_folder,
)
from irispipe.sweep.page import write_report
from irispipe.sweep.point import Outcome, Setup, check_point
from irispipe.sweep.search import Answer, Search
from irispipe.sweep.space import PROCESSES, Cell, Point, as_number, describe_cell, grid
from irispipe.sweep.spread import measure_spreads, write_tables


@dataclass
class Ending:
    out: Path
    verdict: list[str]
    failed: int
    interrupted: bool


@dataclass
class Sweep:
    setup: Setup
    axes: dict[str, list[str]]
    repeats: int = 1
    search: Search | None = None
    plot: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._cells = grid(self.axes, self.repeats)
        self._bounds = self.search.bounds if self.search else []

    def run(
        self,
        out: Path | None,
        overwrite: bool,
        jobs: int | None,
        scheduler: str | None,
        say: Callable[[str], None],
    ) -> Ending:
        self._check()
        axes: dict[str, list[str]] = ({self.search.key: []} if self.search else {}) | self.axes
        tables = [TABLE, SPREAD, PAGE, *[ANSWERS] * bool(self.search), *PLOTS * bool(self.plot)]
        with open_folder(out, self.setup, axes, tables, overwrite) as folder:
            interrupted = False
            with open_runner(self.setup, folder.root / POINTS, jobs, scheduler) as runner:
                folder.begin()
                if folder.done:
                    say(f"Resuming: {format_count(len(folder.done), 'point')} done already.")
                try:
                    while points := self._wanted(folder):
                        self._run_round(runner, points, folder, say)
                except KeyboardInterrupt:
                    interrupted = True
            return self._report(folder, interrupted)

    def _check(self) -> None:
        """Refuse a sweep of which no point can run. One bad value fails only its own points."""
        search, setup = self.search, self.setup
        fixed = {change.partition("=")[0].strip() for change in setup.changes}
        fixed |= {PROCESSES} if setup.processes else set()
        for key in [*self.axes, *([search.key] if search else [])]:
            if key in fixed:
                raise InputError(f"{key} is given twice. Set it, vary it or search it.")
            fixed.add(key)
        if PROCESSES in self.axes and setup.clock == "virtual":
            raise InputError("in virtual time all placements are alike. Use the real clock.")
        if not search:
            self._first_valid(self._cells)
            return
        cell = self._first_valid(self._cells, search.ends[0])
        check_point(setup, search.points(cell, search.ends[1], 1)[0])
        if isinstance(low := as_number(search.ends[0]), int | float) and low % 1 == 0:
            high = as_number(search.ends[1]) or 0
            try:
                self._first_valid([cell], str(low + min((high - low) / 2, 0.5)))
            except InputError:
                search.whole = True

    def _first_valid(self, cells: list[Cell], value: str | None = None) -> Cell:
        errors = []
        for cell in cells:
            searched = ((self.search.key, value),) if self.search and value else ()
            try:
                check_point(self.setup, Point((*searched, *cell), 0))
                return cell
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _answers(self, folder: SweepFolder) -> dict[Cell, Answer]:
        if not (search := self.search):
            return {}
        return {cell: search.follow(cell, self.repeats, folder.done) for cell in self._cells}

    def _wanted(self, folder: SweepFolder) -> list[Point]:
        """Repeats take turns, so that a machine's drift is not taken for a setting's effect."""
        cells = self._cells
        if self.search:
            answers = self._answers(folder).items()
            key = self.search.key
            cells = [((key, value), *cell) for cell, answer in answers for value in answer.probes]
        points = (Point(cell, repeat) for repeat in range(self.repeats) for cell in cells)
        return [point for point in points if point not in folder.done]

    def _run_round(
        self, runner: Runner, points: list[Point], folder: SweepFolder, say: Callable[[str], None]
    ) -> None:
        total = "" if self.search else f"/{len(folder.done) + len(points)}"
        with closing(runner(points)) as outcomes:
            for point, outcome in outcomes:
                folder.keep(point, outcome)
                repeat = f"repeat {point.repeat}" if self.repeats > 1 else ""
                which = ", ".join(filter(None, (describe_cell(point.cell), repeat)))
                say(f"[{len(folder.done)}{total}] {which}: {self._describe(outcome)}")

    def _describe(self, outcome: Outcome) -> str:
        """Show the figures that were asked for, so that a wrong name shows at the first point."""
        if outcome.error:
            return f"failed: {outcome.error}"
        figures = outcome.figures
        names = [*self.plot, *(bound.figure for bound in self._bounds)] or ["latency_p99_us"]
        parts = [
            f"{name} {format_figure(name, figures[name]) if name in figures else 'is no figure'}"
            for name in dict.fromkeys(names)
        ]
        if gone := figures["dropped"] + figures["lost"]:
            parts.append(f"{format_count(gone, 'packet')} dropped or lost")
        return ", ".join(parts)

    def _report(self, folder: SweepFolder, interrupted: bool) -> Ending:
        spreads, answers = measure_spreads(folder), self._answers(folder)
        bounds = self._bounds
        failed = sum(outcome.error is not None for outcome in folder.done.values())
        verdict = [f"Bounds: {', '.join(bound.text for bound in bounds)}."] if bounds else []
        for cell, answer in answers.items():
            line = f"with {describe_cell(cell)}, {answer.sentence}" if cell else answer.sentence
            verdict.append(line[0].upper() + line[1:])
        finished = format_count(len(folder.done) - failed, "point")
        verdict.append(f"{finished} finished, and {failed:,} failed.")
        if starved := sum(outcome.starved for outcome in folder.done.values()):
            verdict.append(
                f"In {starved:,} of them a node waited long for a core, so their timing may show "
                "this machine's load and not the pipeline's limit."
            )
        if interrupted:
            verdict.append(
                "The sweep was interrupted. The same command, with this folder as --out and "
                "without --overwrite, resumes it."
            )
        write_tables(folder, spreads, answers)
        write_report(folder, self.setup, spreads, self.plot, bounds, verdict)
        for name in self.plot:
            if spreads and name not in spreads and not interrupted:
                raise InputError(
                    f"--plot: no figure is named {name!r}. {suggest(name, spreads)} "
                    f"The points are kept in {folder.root}: give that as --out to plot them."
                )
        return Ending(folder.root, verdict, failed, interrupted)
