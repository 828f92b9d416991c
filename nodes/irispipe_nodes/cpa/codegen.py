"""Writes a scheduled program as numba source, for one shape of array.

Every address in a loop is the cell's plus a constant, which lets LLVM vectorise it. So the planes
that live in lines share one buffer, a few rows apart, and slide down it together.
"""

from collections.abc import Iterable, Iterator, Mapping
from textwrap import indent

from irispipe_nodes.cpa.instructions import ARITHMETIC, Program
from irispipe_nodes.cpa.schedule import Loop, Tap, needed, schedule

LANES = 16
"""Rows are padded to whole vectors of this many cells, so that no loop has a scalar tail."""
ARGUMENTS = "fixed, old, new, lines, row_sums, scalars, first, last"
HEADER = """\
from math import inf, nan, sqrt

from numba import float32, float64

from irispipe_nodes.cpa.primitives import gather, load, select, store
"""


def _whole_vectors(cells: int) -> int:
    return -(-cells // LANES) * LANES


def _slots(counts: Mapping[str, int]) -> dict[tuple[str, int], int]:
    components = [(name, i) for name, count in counts.items() for i in range(count)]
    return {component: slot for slot, component in enumerate(components)}


class Layout:
    """Where everything is. Planes that are written go from `old` to `new`; the rest are `fixed`."""

    def __init__(self, program: Program, shape: tuple[int, int]) -> None:
        self.height, self.width = shape
        self.pitch = _whole_vectors(self.width)
        self.sweeps = schedule(program)
        planes = program.planes.items()
        self.written = _slots({name: n for name, n in planes if (name, 0) in program.writes})
        self.fixed = _slots({name: n for name, n in planes if (name, 0) not in program.writes})
        self.scalars = _slots(program.scalars)
        loops = [loop for sweep in self.sweeps for loop in sweep]
        self.sums = {place: slot for slot, place in enumerate(s for x in loops for s in x.sums)}
        taps = [tap for loop in loops for tap in loop.taps.values()]
        self.margin = _whole_vectors(max((abs(tap.dx) for tap in taps), default=0))
        self.line_pitch = self.pitch + 2 * self.margin
        self.line_starts: list[dict[int, int]] = []
        """For each sweep, the address of cell (0, 0) of each plane that lives in lines."""
        self.line_cells = 0
        for sweep in self.sweeps:
            starts, rows = {}, 0
            for loop in reversed(sweep):
                for place in loop.lines:
                    _, reach = _reach(sweep, place)
                    starts[place] = (rows + reach) * self.line_pitch + self.margin
                    rows += loop.lead + 2 * reach + 1
            self.line_starts.append(starts)
            self.line_cells = max(self.line_cells, (rows + self.height) * self.line_pitch)


def _reach(sweep: list[Loop], place: int) -> tuple[int, int]:
    """Return how far along x and y a plane is read."""
    taps = [tap for loop in sweep for tap in loop.taps.values() if tap.source == place]
    return max(abs(tap.dx) for tap in taps), max(abs(tap.dy) for tap in taps)


def _block(head: str, body: Iterable[str]) -> str:
    return head + "\n" + indent("\n".join(body) or "pass", "    ")


class Writer:
    """Makes a function for each sweep, over rows `first` to `last`, and one to write the scalars."""

    def __init__(self, program: Program, layout: Layout) -> None:
        self.program, self.code, self.layout = program, program.instructions, layout

    def source(self) -> str:
        bodies = [*map(self._sweep, self.layout.sweeps, self.layout.line_starts), self._finish()]
        names = [f"stage{i}" for i in range(len(bodies))]
        heads = [f"def {name}({ARGUMENTS}):" for name in names]
        return "\n\n".join([HEADER, *map(_block, heads, bodies), f"STAGES = [{', '.join(names)}]\n"])

    def _expression(self, place: int) -> str:
        op, args, is_plane, detail = self.code[place]
        layout = self.layout
        if op == "const":
            return repr(detail)
        if op == "broadcast":
            return f"float32(v{args[0]})"
        if op == "load" and not is_plane:
            return f"load(scalars, {layout.scalars[detail]})"
        if op == "load":
            bank, slots = ("old", layout.written)
            if detail in layout.fixed:
                bank, slots = ("fixed", layout.fixed)
            return f"load({bank}, cell + {slots[detail] * layout.height * layout.pitch})"
        number = "float32" if is_plane else "float64"
        return ARITHMETIC[op].source.format(*(f"v{arg}" for arg in args), number=number)

    def _controller(self, roots: Iterable[int]) -> Iterator[str]:
        """Compute scalars. Rows are totalled in order, so no split into bands changes a sum."""
        places = needed(self.program, roots, self.layout.sums.__contains__)
        sums = {place: self.layout.sums[place] for place in places if place in self.layout.sums}
        height = self.layout.height
        if sums:
            yield from (f"v{place} = 0.0" for place in sums)
            terms = (f"v{p} += load(row_sums, y + {slot * height})" for p, slot in sums.items())
            yield _block(f"for y in range({height}):", terms)
        yield from (f"v{p} = {self._expression(p)}" for p in places if p not in sums)

    def _finish(self) -> Iterator[str]:
        slots = self.layout.scalars
        writes = {slots[key]: place for key, place in self.program.writes.items() if key in slots}
        yield from self._controller(writes.values())
        yield from (f"store(scalars, {slot}, v{place})" for slot, place in writes.items())

    def _sweep(self, sweep: list[Loop], starts: Mapping[int, int]) -> Iterator[str]:
        body = [place for loop in sweep for place in loop.body]
        yield from self._controller(p for p in body if self.code[p].op == "broadcast")
        turns = []
        for loop in sweep:
            turns.append(f"y = row + {loop.lead}")
            due = f"if (y >= max(first - {loop.lead}, 0)) & (y < {self.layout.height}):"
            turns.append(_block(due, self._row(sweep, loop, starts)))
        lead = max(loop.lead for loop in sweep)
        yield _block(f"for row in range(first - {2 * lead}, last):", turns)

    def _row(self, sweep: list[Loop], loop: Loop, starts: Mapping[int, int]) -> Iterator[str]:
        layout = self.layout
        yield f"line = y * {layout.line_pitch}"
        yield from (f"total{place} = float32(0)" for place in loop.sums)
        yield _block(f"for x in range({layout.pitch}):", self._cell(loop, starts))
        for place in loop.sums:
            yield f"store(row_sums, y + {layout.sums[place] * layout.height}, total{place})"
        # Replicate the borders of new lines, as far as they are read.
        above, below = [], []
        for place in loop.lines:
            (across, down), left = _reach(sweep, place), starts[place]
            right = left + layout.width - 1
            for step in range(1, across + 1):
                yield _copy("line", left, left - step)
                yield _copy("line", right, right + step)
            for step in range(1, down + 1):
                above.append(_copy("line + x", left, left - step * layout.line_pitch))
                below.append(_copy("line + x", left, left + step * layout.line_pitch))
        for y, copies in ((0, above), (layout.height - 1, below)):
            if copies:
                yield _block(f"for x in range({layout.pitch} * (y == {y})):", copies)

    def _cell(self, loop: Loop, starts: Mapping[int, int]) -> Iterator[str]:
        layout = self.layout
        yield f"cell = y * {layout.pitch} + x"
        yield "here = line + x"
        # A name is assigned once, or numba spends long on renaming it.
        for place in loop.body:
            if place in loop.taps:
                yield f"v{place} = {self._tap(loop.taps[place], starts)}"
            elif self.code[place].op != "broadcast":
                yield f"v{place} = {self._expression(place)}"
        yield from (f"store(lines, here + {starts[place]}, v{place})" for place in loop.lines)
        for register, place in loop.writes.items():
            start = layout.written[register] * layout.height * layout.pitch
            yield f"store(new, cell + {start}, v{place})"
        for place in loop.sums:
            term = f"select(x < {layout.width}, v{self.code[place].args[0]}, float32(0))"
            yield f"total{place} = gather(total{place}, {term})"

    def _tap(self, tap: Tap, starts: Mapping[int, int]) -> str:
        layout = self.layout
        read = f"load(lines, here + {starts[tap.source] + tap.dy * layout.line_pitch + tap.dx})"
        if tap.border == "edge":
            return read
        axis, step, size = ("x", tap.dx, layout.width) if tap.dx else ("y", tap.dy, layout.height)
        inside = f"{axis} < {size - step}" if step > 0 else f"{axis} >= {-step}"
        return f"select({inside}, {read}, float32(0))"


def _copy(base: str, source: int, target: int) -> str:
    return f"store(lines, {base} + {target}, load(lines, {base} + {source}))"
