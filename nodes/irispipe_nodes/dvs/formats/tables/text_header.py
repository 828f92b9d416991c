"""Reads the top of a text table: its title, comments, column names and separator."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from irispipe import InputError
from irispipe_nodes.dvs.formats.tables.layout import role_of
from irispipe_nodes.dvs.text_cells import SEPARATORS, best_separator, is_number, split

WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_COMMENT = re.compile("#(?![A-Z][A-Z/])|%|//")
_LEAD_IN = re.compile(r"^.*\b(columns|format|fields)\s*:\s*|^[#%/]+\s*", re.IGNORECASE)
_SIZE = re.compile(
    r"geometry\W+(\d+)\s*[x×,]\s*(\d+)|width\W+(\d+)\W+height\W+(\d+)", re.IGNORECASE
)


@dataclass(frozen=True)
class TextHeader:
    lines: int
    """How many lines lie above the data."""
    separator: str
    cells: int
    names: list[str] | None
    size: tuple[int, int] | None


def cells_of(line: str, separator: str) -> list[str]:
    """Return a row's cells, without any comment at its end."""
    bare = _COMMENT.split(line)[0]
    return split(line if bare.count('"') % 2 else bare, separator)


def is_comment(line: str) -> bool:
    return _COMMENT.match(line.strip()) is not None


def header_text(line: str) -> str:
    """Remove any lead-in such as "# columns:", and join each unit to its column's name."""
    line = re.sub(r"(?<! ) +(?=[(\[])", "", _LEAD_IN.sub("", line.strip(" ")))
    return re.sub(r"[(\[][^()\[\],;]*[)\]]", lambda unit: unit[0].replace(" ", "_"), line)


def read_text_header(lines: Iterator[str]) -> TextHeader:
    """Find the first row of data, and what the lines above say about it."""
    size, above = None, []
    for line in lines:
        separator = best_separator(_COMMENT.split(line)[0])
        cells = cells_of(line, separator)
        numbers = sum(map(is_number, cells))
        prose = separator == " " and len(cells) > numbers + 1
        if size is None and len(cells) == 2 and all(map(str.isdecimal, cells)):
            size = int(cells[0]), int(cells[1])  # As E2VID's text files begin.
        elif (numbers >= 3 and not prose) or (numbers == 2 and is_number(cells[0])):
            break
        elif found := _SIZE.search(line):
            width, height = (int(side) for side in found.groups() if side)
            size = width, height
        above.append(line)
    else:
        separator, cells = ",", []
    below, names = _find_names(above, separator, len(cells))
    if names:
        return TextHeader(below, separator, len(names), names, size)
    if not cells:
        raise InputError("it has no rows of numbers. Expected one event a line: t x y p.")
    # A first row that is cut short must not set the width.
    widths = [len(cells), *(len(cells_of(line, separator)) for line in islice(lines, 20))]
    width = max(filter(None, widths), key=widths.count)
    return TextHeader(len(above), separator, width, None, size)


def _find_names(above: list[str], separator: str, count: int) -> tuple[int, list[str] | None]:
    """Return the number of the line after the last header, and its names. It may be a comment."""
    for number in reversed(range(len(above))):
        remark, line = is_comment(above[number]), header_text(above[number])
        options = [split(line, mark) for mark in (separator, *SEPARATORS)]
        names = max(options, key=lambda names: len(set(map(role_of, names)) - {None}))
        known = len(set(map(role_of, names)) - {None})
        if known >= 3 and (
            len(names) == count or (not remark and names == options[0]) or not count
        ):
            return number + 1, names
        if known == 2 and len(names) == count and not remark:
            return number + 1, names
    return 0, None
