"""Each figure's spread over the repeats, and a sweep's tables."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from irispipe.sweep.folder import ANSWERS, POINTS, SPREAD, TABLE, SweepFolder
from irispipe.sweep.search import Answer
from irispipe.sweep.space import Cell, as_number
from irispipe.tables import write_csv


class Spread(NamedTuple):
    n: int
    mean: float
    sd: float | None
    min: float
    median: float
    max: float


Spreads = dict[str, dict[Cell, Spread]]
"""By figure, and then by cell in the order of the table."""


def measure_spreads(folder: SweepFolder) -> Spreads:
    samples: dict[str, dict[Cell, list[float]]] = defaultdict(lambda: defaultdict(list))
    for point, outcome in folder.rows():
        for figure, value in outcome.figures.items():
            if isinstance(value, int | float):
                samples[figure][point.cell].append(value + 0)  # True counts as 1.
    return {
        figure: {cell: _spread(values) for cell, values in cells.items()}
        for figure, cells in samples.items()
    }


def _spread(values: list[float]) -> Spread:
    sd = statistics.stdev(values) if len(values) > 1 else None
    middle = statistics.median(values)
    return Spread(len(values), statistics.mean(values), sd, min(values), middle, max(values))


def _typed(text: str | None) -> Any:
    """A negative number must not be taken for a formula."""
    number = as_number(text or "")
    return text if number is None else number


def _values(cell: Cell) -> list[Any]:
    return [_typed(text) for _, text in cell]


def write_tables(folder: SweepFolder, spreads: Spreads, answers: dict[Cell, Answer]) -> None:
    keys, rows = list(folder.axes), folder.rows()
    figures = list(dict.fromkeys(name for _, outcome in rows for name in outcome.figures))
    notes = ("bottleneck", "under_saturation", "starved", "machine", "error")
    table: list[list[Any]] = [[*keys, "repeat", "status", *figures, *notes, "warnings", "folder"]]
    for point, outcome in rows:
        row = [*_values(point.cell), point.repeat, "failed" if outcome.error else "ok"]
        row += [*map(outcome.figures.get, figures), *map(vars(outcome).get, notes)]
        table.append([*row, " | ".join(outcome.warnings), f"{POINTS}/{point.name}"])
    _save(folder, TABLE, table)

    table = [[*keys, "figure", *Spread._fields]]
    for figure, cells in spreads.items():
        table += [[*_values(cell), figure, *spread] for cell, spread in cells.items()]
    _save(folder, SPREAD, table)

    if answers:
        table = [[*keys[1:], "holds", "breaks", "answer"]]
        for cell, answer in answers.items():
            ends = map(_typed, (answer.holds, answer.breaks))
            table.append([*_values(cell), *ends, answer.sentence])
        _save(folder, ANSWERS, table)


def _save(folder: SweepFolder, name: str, table: Iterable[Iterable[Any]]) -> None:
    with folder.results.writing(name) as draft:
        write_csv(draft, table)
