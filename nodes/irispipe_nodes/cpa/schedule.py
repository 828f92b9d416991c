"""Fuses a program's plane instructions into as few loops as its shifts and sums allow.

A *sweep* goes down the array once, and a new one begins wherever a global sum is used. Within a
sweep, a new *loop* over a row begins wherever a shift reads a computed plane. The loops take turns
row by row, each far enough ahead of its readers, so such a plane lives in a few cached *lines*.
So does a costly value that several loops need. All else stays in the processor's registers.

A sweep reads only the registers and earlier sums. So any band of rows can run apart from the rest.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from irispipe_nodes.cpa.instructions import Border, Program

LINE_EFFORT = 5
"""A value that takes more operations than this is cheaper to keep in a line than to make again."""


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

    last_loop, last_sweep = max(loop_of, default=0), max(sweep_of, default=0)
    sweeps = [[Loop() for _ in range(last_loop + 1)] for _ in range(last_sweep + 1)]
    for place in program.needed(program.writes.values()):
        if code[place].op == "sum":
            (plane,) = code[place].args
            sweeps[sweep_of[plane]][loop_of[plane]].sums.append(place)
    for register, place in program.writes.items():
        if code[place].is_plane:
            sweeps[sweep_of[place]][loop_of[place]].writes[register] = place
    for loops in sweeps:
        _fill(program, loops, taps, loop_of)
        for loop in reversed(loops):
            for tap in loop.taps.values():
                maker = next(other for other in loops if tap.source in other.lines)
                maker.lead = max(maker.lead, loop.lead + abs(tap.dy))
    return [busy for loops in sweeps if (busy := [loop for loop in loops if loop.body])]


def _efforts(program: Program, roots: Iterable[int], taps: dict[int, Tap]) -> dict[int, int]:
    """Return, in order, each value of a sweep with the operations that it takes to make anew."""
    code = program.instructions
    wanted = program.needed(roots, lambda place: not code[place].is_plane)
    in_lines = {taps[place].source for place in wanted if place in taps}
    efforts: dict[int, int] = {}
    for place in wanted:
        op, args, is_plane, _ = code[place]
        if op == "broadcast" or not is_plane:
            efforts[place] = 0
        else:
            efforts[place] = 1 + sum(efforts[arg] for arg in args if arg not in in_lines)
    return efforts


def _fill(program: Program, loops: list[Loop], taps: dict[int, Tap], loop_of: list[int]) -> None:
    """Work back from a sweep's results, and give each value to the loops that make or read it."""
    code = program.instructions
    users: defaultdict[int, set[int]] = defaultdict(set)
    for number, loop in enumerate(loops):
        for place in (*loop.writes.values(), *(code[total].args[0] for total in loop.sums)):
            users[place].add(number)
    shifted: set[int] = set()
    for place, effort in reversed(_efforts(program, users, taps).items()):
        makers = users[place]
        if place in shifted or (len(makers) > 1 and effort > LINE_EFFORT):
            maker = loop_of[place] if place in shifted else min(makers)
            loops[maker].lines.append(place)
            for number in makers - {maker}:
                loops[number].body.insert(0, place)
                loops[number].taps[place] = Tap(place)
            makers = {maker}
        for number in makers:
            loops[number].body.insert(0, place)
            if place in taps:
                loops[number].taps[place] = taps[place]
                shifted.add(taps[place].source)
            elif code[place].op != "broadcast":
                for arg in code[place].args:
                    users[arg].add(number)
