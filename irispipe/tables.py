"""CSV whose text stays text in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np


def csv_cell(value: Any) -> str:
    """Format one cell. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, int | float | complex):
        return repr(int(value) if isinstance(value, int) else value)
    text = "" if value is None else value.hex() if isinstance(value, bytes) else str(value)
    if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")):
        text = f"'{text}"
    # Semicolons and tabs end a cell in some spreadsheets.
    if any(mark in text for mark in ',;\t"\r\n'):
        text = '"' + text.replace('"', '""') + '"'
    return text


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Write rows, of which the first is the header."""
    lines = (",".join(map(csv_cell, row)) + "\n" for row in rows)
    path.write_bytes("".join(lines).encode(errors="backslashreplace"))
