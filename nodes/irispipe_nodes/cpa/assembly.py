"""Register allocation: a program as the steps that a chip would take, and their listing.

A declared register holds its old value until the last read of that value, and its new value from
the step that computes it. Other values share temporaries: `%t` for planes, `%m` for masks and `%s`
for scalars. A declared register that is idle for long enough is borrowed before a new temporary.

Constants and broadcasts take no step, since the controller sends them with the instruction.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, groupby
from math import inf
from typing import Any, NamedTuple

from irispipe_nodes.cpa.instructions import Origin, Program

_NEIGHBOURS = {(1, 0): "east", (-1, 0): "west", (0, 1): "south", (0, -1): "north"}
_MOVES = Origin("(moves)", "")


class ChipStep(NamedTuple):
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
        """Whether the cells execute this step, and not the controller."""
        return self.is_plane or self.op == "sum"

    def __str__(self) -> str:
        words = [source if isinstance(source, str) else f"{source:g}" for source in self.sources]
        if self.op == "shift":
            words += [_NEIGHBOURS[self.detail[:2]], self.detail[2]]
        return f"{self.target} = {self.op} {', '.join(words)}"


def assemble(program: Program) -> list[ChipStep]:
    """Return the program's steps in the order written, without those that change no register."""
    steps, declared, results = _unallocated(program)
    masks = {f"#{index}" for index in program.masks()}
    last_read: dict[str | float, float] = {
        source: time for time, step in enumerate(steps) for source in step.sources
    }
    # A value holds its register from the step that makes it up to the last that reads it.
    busy: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for name in chain(*declared.values()):
        busy[name].append((-1, last_read.get(name, -1) if name in results else inf))

    def is_free(name: str, start: float, stop: float) -> bool:
        return all(stop <= since or until <= start for since, until in busy[name])

    # A result goes straight to its register if the old value is finished with by then.
    made_at: dict[str | float, int] = {step.target: time for time, step in enumerate(steps)}
    assigned: dict[str | float, str] = {}
    for name, (value, is_plane) in results.items():
        same_kind = value in made_at and steps[made_at[value]].is_plane == is_plane
        if same_kind and value not in assigned and is_free(name, made_at[value], inf):
            assigned[value] = name
            busy[name].append((made_at[value], inf))
    end = len(steps)
    for name, (value, is_plane) in results.items():
        if assigned.get(value) != name:
            last_read[value] = inf
            busy[name].append((end, inf))
            steps.append(ChipStep("move", name, (value,), is_plane, None, _MOVES))

    borrowers: set[str] = set()
    temporaries: defaultdict[str, list[str]] = defaultdict(list)
    for time, step in enumerate(steps[:end]):
        if step.target not in assigned:
            kind = "m" if step.target in masks else "t" if step.is_plane else "s"
            span, in_use = (time, last_read[step.target]), temporaries[kind]
            idle = declared[True] if kind == "t" else []
            name = next((name for name in chain(in_use, idle) if is_free(name, *span)), "")
            if not name:
                in_use.append(name := f"%{kind}{len(in_use)}")
            elif name not in in_use:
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
) -> tuple[list[ChipStep], dict[bool, list[str]], dict[str, tuple[str | float, bool]]]:
    """Return the program before register allocation, in three parts.

    They are the steps, each with a target of its own; the declared registers, keyed by whether they
    are planes; and for each written register, its final value and whether that is a plane.
    """
    steps: list[ChipStep] = []
    values: dict[int, str | float] = {}
    for index in program.needed(program.writes.values()):
        op, args, is_plane, detail = program.instructions[index]
        sources = tuple(values[arg] for arg in args)
        if op in ("load", "const", "broadcast"):
            values[index] = program.name(detail) if op == "load" else (*sources, detail)[0]
        else:
            values[index] = f"#{index}"
            origin = program.origins.get(index, Origin("", ""))
            steps.append(ChipStep(op, f"#{index}", sources, is_plane, detail, origin))
    results = {
        program.name(register): (values[index], program.instructions[index].is_plane)
        for register, index in program.writes.items()
        if values[index] != program.name(register)
    }
    declared = {kind: [*map(program.name, program.components(kind))] for kind in (True, False)}
    # Registers are written all at once, so one that gives its old value to another saves it first.
    for name, (value, is_plane) in results.items():
        if value in results:
            steps.insert(0, ChipStep("move", f"#{name}", (value,), is_plane, None, _MOVES))
            results[name] = f"#{name}", is_plane
    return steps, declared, results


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
