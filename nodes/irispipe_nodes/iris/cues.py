"""`iris.cues`: when each labelled thing is in view in a recording."""

import csv
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

import numpy as np

from irispipe import Facts, InputError, InputFile, Source, Yields, setting
from irispipe_nodes.datasets.dataset import Category, number_labels
from irispipe_nodes.iris.firings import Labels

_AMBIGUOUS = re.compile(r"\d{1,3}\.000")
"""A time whose point might separate thousands."""
_ROUNDED = re.compile(r"\d(\.\d{1,5})?E\+1[1-9]")
"""A long time of which a spreadsheet has kept only the first digits."""


def read_cues(path: Path) -> tuple[Labels, list[Category]]:
    """Read a CSV file with the columns `t_us` and `label`, in any order of rows."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    times, names, columns = [], [], None
    for number, line in enumerate(lines, 1):
        if columns is None:
            for delimiter in ",;\t":
                titles = [cell.lower() for cell in _cells(line, delimiter)]
                if "t_us" in titles and "label" in titles:
                    columns = titles.index("t_us"), titles.index("label")
                    break
        elif any(cells := _cells(line, delimiter)):
            try:
                time, name = Decimal(cells[columns[0]]), cells[columns[1]]
                valid = name and "\ufffd" not in name and time % 1 == 0 and abs(time) < 2**52
            except (IndexError, ArithmeticError):
                valid = False
            if not valid or any(cells[len(titles) :]) or _AMBIGUOUS.fullmatch(cells[columns[0]]):
                raise InputError(
                    f"{path}, line {number}: expected whole microseconds and a label in UTF-8, "
                    f"not {line[:80]!r}",
                    setting="path",
                )
            if _ROUNDED.fullmatch(cells[columns[0]]):
                raise InputError(
                    f"{path}, line {number}: {cells[columns[0]]} is how a spreadsheet rounds a "
                    "long time. Format the column as a number, and enter the times again.",
                    setting="path",
                )
            times.append(int(time))
            names.append(unicodedata.normalize("NFKC", name))
    if not times:
        raise InputError(
            f"{path} needs the heading t_us,label and a row for each picture, in UTF-8",
            setting="path",
        )
    order = np.argsort(times, kind="stable")
    labels, classes = number_labels(np.array(names)[order], len(names))
    frames = np.arange(len(times), dtype=np.uint32)
    return Labels(np.array(times)[order] * 1000, frames, labels), classes


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


class Cues(Source):
    """Reads when each labelled thing is in view in a recording, for `iris.shutter`."""

    outputs = {"cues": Labels}

    path: InputFile = setting(doc="A CSV file of `t_us,label`, on the recording's own clock.")

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        return {"classes": [list(category) for category in read_cues(self.path)[1]]}

    def generate(self) -> Yields:
        cues, classes = read_cues(self.path)
        spellings: dict[str, str] = {}
        for _, (name, *_) in classes:
            if (other := spellings.setdefault(name.casefold().rstrip(". "), name)) != name:
                self.warn(f"{other!r} and {name!r} count as two classes")
        return cues.split(1)
