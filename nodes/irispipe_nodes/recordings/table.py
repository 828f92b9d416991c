"""What text and arrays share: checking columns of numbers and narrowing them to events."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.dvs.events import LARGEST_SIDE
from irispipe_nodes.recordings.decoder import Block, Decoder, Hints
from irispipe_nodes.recordings.layout import Layout, Sample, find_layout

LATEST_US = 4 * 10**15
"""Stream time is int64 nanoseconds. This is the year 2096 in Unix time."""
POLARITIES = "Polarity is 0 and 1, -1 and 1, or false and true."
OUT_OF_RANGE = "a time is out of range. If it is not in {}, set `time_unit`."


class TableDecoder(Decoder):
    """A decoder of rows and columns."""

    layout: Layout

    def __init__(self, path: Path, hints: Hints) -> None:
        super().__init__(path, hints)
        self._hints = hints

    def lay_out(self, sample: Sample, names: Sequence[str] | None, floating: list[bool]) -> None:
        sample = np.where(np.abs(sample) < 1e30, sample, np.nan)
        try:
            self.layout = find_layout(sample, names, floating, self._hints)
        except InputError as error:
            raise self.refuse(str(error)) from None
        self.assumed += self.layout.assumed
        if any(np.nansum(sample[:, place] % 1) for place in self.layout.places[1:3]):
            self.assumed.append("Coordinates are rounded to the nearest pixel.")


class Narrower:
    """Checks one pass over a table, block by block."""

    def __init__(self, decoder: TableDecoder) -> None:
        self._decoder = decoder
        self._off: int | None = None
        self._left_out = 0

    def block(
        self, columns: Sequence[NDArray[Any]], place: Callable[[int], str], share_done: float
    ) -> Block:
        """Take whole numbers for t (in µs), x and y, and any for p. `place` names a row."""
        t, x, y, p = columns

        def refuse(wrong: NDArray[np.bool_], problem: str) -> InputError:
            row = int(wrong.argmax())
            return self._decoder.refuse(f"{place(row)}: {problem.format(p=p[row])}")

        if not -LATEST_US < t.min() <= t.max() < LATEST_US:
            problem = OUT_OF_RANGE.format(self._decoder.layout.time_unit)
            raise refuse(~((t > -LATEST_US) & (t < LATEST_US)), problem)
        on = p == 1
        if not on.all():
            if self._off is None:
                self._off = -1 if p[on.argmin()] == -1 else 0
            if not (valid := on | (p == self._off)).all():
                problem = f"the polarity is {{p:g}}, not {self._off} or 1. {POLARITIES}"
                raise refuse(~valid, problem)
        if min(x.min(), y.min()) < 0 or max(x.max(), y.max()) >= LARGEST_SIDE:
            keep = (x >= 0) & (y >= 0) & (x < LARGEST_SIDE) & (y < LARGEST_SIDE)
            if not self._left_out:
                self._first_left_out = place(int(keep.argmin()))
            self._left_out += len(t) - int(keep.sum())
            self._decoder.warnings["outside"] = (
                f"{self._left_out:,} events were left out, since x or y is not from 0 to "
                f"{LARGEST_SIDE - 1}. The first is in {self._first_left_out}."
            )
            t, x, y, on = t[keep], x[keep], y[keep], on[keep]
        return Block(t.astype("i8"), x.astype("u2"), y.astype("u2"), on.astype("u1"), share_done)
