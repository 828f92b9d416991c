"""Text and CSV: one event a line, as the Event Camera Dataset has it or as people save it."""

import codecs
import itertools
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.formats import dataset_folder
from irispipe_nodes.dvs.formats.binary import in_threads
from irispipe_nodes.dvs.formats.decoder import Block, Hints, Side
from irispipe_nodes.dvs.formats.tables import text_rows
from irispipe_nodes.dvs.formats.tables.layout import MICROSECOND_DIGITS, SAMPLE_PLACES, SAMPLE_ROWS
from irispipe_nodes.dvs.formats.tables.table import POLARITIES, Narrower, TableDecoder
from irispipe_nodes.dvs.formats.tables.text_head import WORDS, cells_of, read_head
from irispipe_nodes.dvs.formats.tables.timing import RUN_ROWS, Run
from irispipe_nodes.dvs.text_cells import is_number

BLOCK_BYTES = 2**19
HEAD_BYTES = 2**16
"""The most that may lie above the data, and the longest line."""
_NAMES = ("t", "x", "y", "the polarity")


class _Piece(NamedTuple):
    text: bytes
    share_done: float


class TextDecoder(TableDecoder):
    format = "text"

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        with path.open("rb") as file:
            top = file.read(HEAD_BYTES)
        if b"\0" in top:
            raise self.refuse(
                "it is neither UTF-8 text nor any of AEDAT 2, 3.1 or 4, RAW, DAT, Event Stream, "
                "N-MNIST, HDF5, a ROS bag, .npy or .npz. Save it as one of those."
            )
        body = top.removeprefix(codecs.BOM_UTF8)
        lines = body.splitlines(keepends=True)
        try:
            self._head = read_head(map(_decode, lines))
        except InputError as error:
            raise self.refuse(str(error)) from None
        self._offset = len(top) - len(body) + sum(map(len, lines[: self._head.lines]))
        self.size, self.sides = self._head.size, set(dataset_folder.files_beside(path))

        rows = self._sample_rows()
        columns = [[row[place] for row in rows] for place in range(self._head.cells)]
        sample = np.array([list(map(_value, column)) for column in columns]).T
        floating = [any(re.search("[.,]", cell) for cell in column[:1]) for column in columns]
        self.lay_out(sample, self._head.names, floating)
        self._refuse_thousands([cell for place in self.layout.places for cell in columns[place]])
        self._roles = np.full(self._head.cells, text_rows.SKIPPED, np.int64)
        self._roles[list(self.layout.places)] = range(4)
        self.check_sample(*self._sample_runs())

    def blocks(self) -> Iterator[Block]:
        narrower, first_line, before = Narrower(self), self._head.lines + 1, b""
        for piece, table, (rows, lines, status, cell) in in_threads(
            self._parse, self._pieces(), self.threads
        ):
            text = piece.text
            if not text.endswith((b"\n", b"\r")):
                if len(text) > HEAD_BYTES:
                    raise self.refuse(f"line {first_line} is too long to be an event.")
                if self._is_cut(text, before):
                    self.warnings["cut"] = f"It is cut off in line {first_line}, which is left out."
                    return
            if rows:
                place = partial(_place, first_line, table[text_rows.LINE])
                columns = [table[0, :rows].copy(), *table[1:4, :rows]]
                yield narrower.block(columns, place, piece.share_done)
            first_line, before = first_line + lines, text
            if status:
                line_text = _decode(text.splitlines()[lines])
                raise self.refuse(f"line {first_line}: {self._explain(line_text, status, cell)}")

    def side(self, name: str) -> Iterator[Side | int]:
        return dataset_folder.read_side(self, name, MICROSECOND_DIGITS[self.layout.time_unit])

    def _pieces(self) -> Iterator[_Piece]:
        """Yield runs of whole lines and last, by itself, a line that has no end or is too long."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            rest = b""
            while len(rest) <= HEAD_BYTES and (fresh := file.read(BLOCK_BYTES)):
                text = rest + fresh
                # A final carriage return waits, since its line feed may come with the next block.
                end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
                rest = text[end:]
                if end:
                    yield _Piece(text[:end], file.tell() / self.bytes)
            if rest:
                yield _Piece(rest.rstrip(b"\r") if len(rest) > HEAD_BYTES else rest, 1.0)

    def _parse(self, piece: _Piece) -> tuple[_Piece, NDArray[np.int64], tuple[int, ...]]:
        text = piece.text
        if not text.isascii():
            text = _decode(text).encode("ascii", errors="replace")
        data = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
        table = np.empty((5, len(data) // 8 + 1), np.int64)
        digits, separator = MICROSECOND_DIGITS[self.layout.time_unit], ord(self._head.separator)
        return piece, table, text_rows.parse_rows(data, separator, self._roles, digits, table)

    def _sample_rows(self) -> list[list[str]]:
        """Return whole rows from places all over the file, its two ends included."""
        reach = SAMPLE_ROWS * 128
        lines = []
        with self.path.open("rb") as file:
            if self.bytes - self._offset <= reach * SAMPLE_PLACES:
                file.seek(self._offset)
                lines = file.read().splitlines()
                lines = lines[:: 1 + len(lines) // (2 * SAMPLE_PLACES * SAMPLE_ROWS)]
            else:
                for start in np.linspace(self._offset, self.bytes - reach, SAMPLE_PLACES):
                    file.seek(int(start))
                    whole = filter(bytes.strip, file.read(reach).splitlines()[1:-1])
                    lines += itertools.islice(whole, SAMPLE_ROWS)
        rows = (cells_of(_decode(line), self._head.separator) for line in lines)
        needed = min(self._head.cells, 4)
        return [row + [""] * self._head.cells for row in rows if len(row) >= needed]

    def _sample_runs(self) -> tuple[list[Run], int]:
        """Return events from the start, middle and end, and about how many rows the file has."""
        reach, length = 24 * RUN_ROWS, self.bytes - self._offset
        starts = [0, (length - reach) // 2, length - reach] if length > 3 * reach else [0]
        runs, bytes_read = [], 0
        with self.path.open("rb") as file:
            for start in starts:
                file.seek(self._offset + start)
                text = file.read(reach if len(starts) > 1 else length).replace(b"\r", b"\n")
                text = text[text.find(b"\n") + 1 if start else 0 : text.rfind(b"\n") + 1]
                _, table, (rows, *_) = self._parse(_Piece(text, 0))
                runs.append(Run(*table[:4, :rows]))
                bytes_read += len(text)
        return runs, sum(len(run.t) for run in runs) * length // max(bytes_read, 1)

    def _refuse_thousands(self, cells: list[str]) -> None:
        for mark in ",." if self._head.separator == ";" else ",":
            marked = [cell for cell in cells if mark in cell]
            grouped = re.compile(rf"-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+")
            if marked and all(map(grouped.fullmatch, marked)):
                raise self.refuse(
                    f"the {mark!r} in {marked[0]!r} may separate thousands. Save the numbers "
                    "without such separators or, if it marks decimals, with four or more of them."
                )

    def _is_cut(self, last_line: bytes, before: bytes) -> bool:
        """Tell whether a line with no end lacks cells, or digits of a time in its last cell."""
        if not before:
            return False
        cells, above = (
            cells_of(_decode(line).rstrip("-+"), self._head.separator)
            for line in (last_line, before[-HEAD_BYTES:].splitlines()[-1])
        )
        if not cells or not all(map(is_number, cells)):
            return False
        if self.layout.places[0] == len(cells) - 1 == len(above) - 1:
            return len(cells[-1]) < len(above[-1]) and _value(cells[-1]) < _value(above[-1])
        return len(cells) <= max(self.layout.places)

    def _explain(self, line: str, status: int, cell: int) -> str:
        cells = cells_of(line, self._head.separator)
        shown = repr(line.strip()[:80])
        if status in (text_rows.TOO_FEW, text_rows.TOO_MANY) or cell >= len(self._roles):
            return f"{shown} has {len(cells)} cells, not {self._head.cells}. Correct or remove it."
        role = self._roles[cell]
        found = repr(cells[cell][:40]) if cell < len(cells) and cells[cell] else "missing"
        if role == text_rows.POLARITY:
            return f"the polarity is {found} in {shown}. {POLARITIES}"
        name = "a cell" if role == text_rows.SKIPPED else _NAMES[role]
        return f"{name} is {found} in {shown}. Make it a plain number, or remove the line."


def _decode(line: bytes) -> str:
    return line.decode(errors="replace").replace("−", "-").replace("\xa0", " ")


def _value(cell: str) -> float:
    return float(cell.replace(",", ".")) if is_number(cell) else WORDS.get(cell.lower(), math.nan)


def _place(first_line: int, lines: NDArray[np.int64], row: int) -> str:
    return f"line {first_line + lines[row]}"
