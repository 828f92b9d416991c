"""Splits a line of a text table into cells, whichever separator and number style it has."""

import csv
import re
from contextlib import suppress

SEPARATORS = (";", "\t", "|", ",", " ")
"""A space stands for any run of blanks."""
_NUMBER = re.compile(r"[-+]?([0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")


def normalise(line: str) -> str:
    """Replace typographic minus signs and no-break spaces with their ASCII forms."""
    return line.replace("−", "-").replace("\xa0", " ")


def split(line: str, separator: str) -> list[str]:
    """Return the cells without quotes, padding or empty ones at the end."""
    line = " ".join(line.split()) if separator == " " else line.strip("\r\n")
    row = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):
            (row,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    """Tell whether a cell is a decimal number, with a point or a comma."""
    return _NUMBER.fullmatch(cell) is not None


def to_float(cell: str) -> float:
    return float(cell.replace(",", "."))


def best_separator(line: str) -> str:
    """Return the separator that makes the most numbers of a line."""
    return max(SEPARATORS, key=lambda separator: sum(map(is_number, split(line, separator))))
