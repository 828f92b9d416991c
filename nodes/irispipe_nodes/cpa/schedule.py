"""Fuses a program's plane instructions into as few loops as its shifts and sums allow.

A *sweep* goes down the array once, and a new one begins wherever a global sum is used. Within a
sweep, a new *loop* over a row begins wherever a shift reads a computed plane. The loops take turns
row by row, each far enough ahead of its readers, so such a plane lives in a few cached *lines*.
Everything else stays in the processor's registers, and each loop that needs it computes it anew.

A sweep reads only the registers and earlier sums. So any band of rows can run apart from the rest.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from irispipe_nodes.cpa.instructions import Border, Program


class Tap(NamedTuple):
    """A read of an earlier loop's lines, along one axis."""

    source: int
    dx: int = 0
    dy: int = 0
    border: Border = "edge"


@dataclass
class Loop:
    """One pass along a row. All numbers but `lead` are places in the program."""

    lead: int = 0
    """How many rows ahead of the sweep it runs."""
    body: list[int] = field(default_factory=list)
    taps: dict[int, Tap] = field(default_factory=dict)
    """The values of the body that are read from lines."""
    lines: list[int] = field(default_factory=list)
    sums: list[int] = field(default_factory=list)
    writes: dict[tuple[str, int], int] = field(default_factory=dict)


def needed(program: Program, roots: Iterable[int], stop: Callable[[int], bool]) -> list[int]:
    """Return the roots and all that they depend on, in order, not looking behind a `stop`."""
    found = set(roots)
    for place in reversed(range(len(program.instructions))):
        if place in found and not stop(place):
            found.update(program.instructions[place].args)
    return sorted(found)


def _find_taps(program: Program) -> dict[int, Tap]:
    """Turn shifts into taps. A run of like shifts is one tap that reaches further."""
    taps: dict[int, Tap] = {}
    for place, (op, args, _, detail) in enumerate(program.instructions):
        if op == "shift":
            (source,), (dx, dy, border) = args, detail
            if program.instructions[source][::3] == ("shift", detail):
                before = taps[source]
                source, dx, dy = before.source, dx + before.dx, dy + before.dy
            taps[place] = Tap(source, dx, dy, border)
    return taps


def schedule(program: Program) -> list[list[Loop]]:
    """Return the sweeps in order, each as its loops in order."""
    code, taps = program.instructions, _find_taps(program)
    sweep_of: list[int] = []
    loop_of: list[int] = []
    for place, (op, args, is_plane, _) in enumerate(code):
        sweep_of.append(max((sweep_of[arg] for arg in args), default=0) + (op == "sum"))
        depth = max((loop_of[arg] for arg in args), default=0) if is_plane else 0
        loop_of.append(loop_of[taps[place].source] + 1 if place in taps else depth)

    sweeps = [[Loop() for _ in range(max(loop_of) + 1)] for _ in range(max(sweep_of) + 1)]
    for place in needed(program, program.writes.values(), lambda _: False):
        if code[place].op == "sum":
            (plane,) = code[place].args
            sweeps[sweep_of[plane]][loop_of[plane]].sums.append(place)
    for register, place in program.writes.items():
        if code[place].is_plane:
            sweeps[sweep_of[place]][loop_of[place]].writes[register] = place

    for loops in sweeps:
        for loop in reversed(loops):
            roots = [*loop.lines, *loop.writes.values(), *(code[s].args[0] for s in loop.sums)]
            in_lines = {p: Tap(p) for other in loops if other is not loop for p in other.lines}
            reads = taps | in_lines
            ends = reads.keys() | {p for p in range(len(code)) if code[p].op == "broadcast"}
            loop.body = needed(program, roots, ends.__contains__)
            loop.taps = {place: reads[place] for place in loop.body if place in reads}
            for tap in loop.taps.values():
                maker = loops[loop_of[tap.source]]
                maker.lead = max(maker.lead, loop.lead + abs(tap.dy))
                if tap.source not in maker.lines:
                    maker.lines.append(tap.source)
    return [busy for loops in sweeps if (busy := [loop for loop in loops if loop.body])]
