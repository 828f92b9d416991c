"""Register allocation: a program as the steps that a chip would take, and their listing.

A declared register holds its old value until that is last read, and its new one from when that is
made. Other values share temporaries: `%t` for planes, `%m` for masks and `%s` for scalars. Before
a new temporary is added, a declared register is borrowed if it is idle for long enough.

Constants and broadcasts take no step, since the controller sends them with the instruction.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, groupby
from math import inf
from typing import Any, NamedTuple

from irispipe_nodes.cpa.instructions import Origin, Program

_NEIGHBOURS = {(1, 0): "east", (-1, 0): "west", (0, 1): "south", (0, -1): "north"}
_HOUSEKEEPING = Origin("(moves)", "")


class Step(NamedTuple):
    """An instruction on named registers. A source that is not a name is a constant."""

    op: str
    target: str
    sources: tuple[str | float, ...]
    is_plane: bool
    detail: Any
    origin: Origin
    borrows: bool = False
    """Whether the target is a declared register that serves as a temporary."""

    @property
    def on_array(self) -> bool:
        """Whether the cells do it. The controller does the rest."""
        return self.is_plane or self.op == "sum"

    def __str__(self) -> str:
        words = [source if isinstance(source, str) else f"{source:g}" for source in self.sources]
        if self.op == "shift":
            words += [_NEIGHBOURS[self.detail[:2]], self.detail[2]]
        return f"{self.target} = {self.op} {', '.join(words)}"


def assemble(program: Program) -> list[Step]:
    """Return the program's steps in the order written, less those that change no register."""
    steps, homes, finals = _unallocated(program)
    masks = {f"#{place}" for place in program.masks()}
    last_read: dict[str | float, float] = {
        source: time for time, step in enumerate(steps) for source in step.sources
    }
    # A value holds its register from the step that makes it up to the last that reads it.
    busy: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for name in chain(*homes.values()):
        busy[name].append((-1, last_read.get(name, -1) if name in finals else inf))

    def free(name: str, start: float, stop: float) -> bool:
        return all(stop <= since or until <= start for since, until in busy[name])

    # A result goes straight to its register if the old value is finished with by then.
    made: dict[str | float, int] = {step.target: time for time, step in enumerate(steps)}
    assigned: dict[str | float, str] = {}
    for name, (value, is_plane) in finals.items():
        suits = value in made and steps[made[value]].is_plane == is_plane
        if suits and value not in assigned and free(name, made[value], inf):
            assigned[value] = name
            busy[name].append((made[value], inf))
    end = len(steps)
    for name, (value, is_plane) in finals.items():
        if assigned.get(value) != name:
            last_read[value] = inf
            busy[name].append((end, inf))
            steps.append(Step("move", name, (value,), is_plane, None, _HOUSEKEEPING))

    borrowers: set[str] = set()
    temporaries: defaultdict[str, list[str]] = defaultdict(list)
    for time, step in enumerate(steps[:end]):
        if step.target not in assigned:
            kind = "m" if step.target in masks else "t" if step.is_plane else "s"
            span, known = (time, last_read[step.target]), temporaries[kind]
            idle = homes[True] if kind == "t" else []
            name = next((name for name in chain(known, idle) if free(name, *span)), "")
            if not name:
                known.append(name := f"%{kind}{len(known)}")
            elif name not in known:
                borrowers.add(step.target)
            assigned[step.target] = name
            busy[name].append(span)
    return [
        step._replace(
            borrows=step.target in borrowers,
            target=assigned.get(step.target, step.target),
            sources=tuple(assigned.get(source, source) for source in step.sources),
        )
        for step in steps
    ]


def _unallocated(
    program: Program,
) -> tuple[list[Step], dict[bool, list[str]], dict[str, tuple[str | float, bool]]]:
    """Return steps that each have a target of their own, the declared registers by whether they
    are planes, and the value and kind of each that is written."""
    steps: list[Step] = []
    values: dict[int, str | float] = {}
    for place in program.needed(program.writes.values()):
        op, args, is_plane, detail = program.instructions[place]
        sources = tuple(values[arg] for arg in args)
        if op in ("load", "const", "broadcast"):
            values[place] = program.name(detail) if op == "load" else (*sources, detail)[0]
        else:
            values[place] = f"#{place}"
            origin = program.origins.get(place, Origin("", ""))
            steps.append(Step(op, f"#{place}", sources, is_plane, detail, origin))
    finals = {
        program.name(register): (values[place], program.instructions[place].is_plane)
        for register, place in program.writes.items()
        if values[place] != program.name(register)
    }
    homes = {kind: [*map(program.name, program.components(kind))] for kind in (True, False)}
    # Registers are written all at once, so one that gives its old value to another saves it first.
    for name, (value, is_plane) in finals.items():
        if value in finals:
            steps.insert(0, Step("move", f"#{name}", (value,), is_plane, None, _HOUSEKEEPING))
            finals[name] = f"#{name}", is_plane
    return steps, homes, finals


def listing(program: Program) -> str:
    """Return the numbered steps under their parts' names, each with its line of Python."""

    def lines() -> Iterator[str]:
        numbers = count()
        for part, steps in groupby(assemble(program), lambda step: step.origin.part):
            yield f"{part}:"
            for step in steps:
                note = step.origin.line + f", borrowing {step.target}" * step.borrows
                yield f"{next(numbers):5}  {step!s:32} {note}".rstrip()

    return "\n".join(lines())
