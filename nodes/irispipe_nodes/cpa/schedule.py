"""Fuses a program's plane instructions into as few loops as its shifts and sums allow.

A *sweep* goes down the array once, and a new one begins wherever a global sum is used. Within a
sweep, a new *loop* over a row begins wherever a shift reads a computed plane. The loops take turns
row by row, each far enough ahead of its readers, so that plane needs only a few rows in a *line
buffer*. A costly value that several loops need has one too. All else stays in CPU registers.

A sweep reads only the registers and earlier sums. So any band of rows can run apart from the rest.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from irispipe_nodes.cpa.instructions import Border, Program

MAX_RECOMPUTE_COST = 5
"""A value that takes more operations than this is kept in a line buffer, not computed again."""


class Tap(NamedTuple):
    """A read from an earlier loop's line buffer, along one axis."""

    source: int
    dx: int = 0
    dy: int = 0
    border: Border = "edge"


@dataclass
class Loop:
    """One pass along a row. All numbers but `lead` are indices in the program."""

    lead: int = 0
    """How many rows ahead of the sweep it runs."""
    body: list[int] = field(default_factory=list)
    taps: dict[int, Tap] = field(default_factory=dict)
    """The values of the body that are read from lines."""
    lines: list[int] = field(default_factory=list)
    sums: list[int] = field(default_factory=list)
    writes: dict[tuple[str, int], int] = field(default_factory=dict)


def _find_taps(program: Program) -> dict[int, Tap]:
    """Turn shifts into taps. A chain of equal shifts is one tap that reaches further."""
    taps: dict[int, Tap] = {}
    for index, (op, args, _, detail) in enumerate(program.instructions):
        if op == "shift":
            (source,), (dx, dy, border) = args, detail
            if source in taps and program.instructions[source].detail == detail:
                before = taps[source]
                source, dx, dy = before.source, dx + before.dx, dy + before.dy
            taps[index] = Tap(source, dx, dy, border)
    return taps


def schedule(program: Program) -> list[list[Loop]]:
    """Return the sweeps in order, each as its loops in order."""
    code, taps = program.instructions, _find_taps(program)
    sweep_of: list[int] = []
    loop_of: list[int] = []
    for index, (op, args, is_plane, _) in enumerate(code):
        sweep_of.append(max((sweep_of[arg] for arg in args), default=0) + (op == "sum"))
        depth = max((loop_of[arg] for arg in args), default=0) if is_plane else 0
        loop_of.append(loop_of[taps[index].source] + 1 if index in taps else depth)

    last_loop, last_sweep = max(loop_of, default=0), max(sweep_of, default=0)
    sweeps = [[Loop() for _ in range(last_loop + 1)] for _ in range(last_sweep + 1)]
    for index in program.needed(program.writes.values()):
        if code[index].op == "sum":
            (plane,) = code[index].args
            sweeps[sweep_of[plane]][loop_of[plane]].sums.append(index)
    for register, index in program.writes.items():
        if code[index].is_plane:
            sweeps[sweep_of[index]][loop_of[index]].writes[register] = index
    for loops in sweeps:
        _fill(program, loops, taps, loop_of)
        for loop in reversed(loops):
            for tap in loop.taps.values():
                producer = next(other for other in loops if tap.source in other.lines)
                producer.lead = max(producer.lead, loop.lead + abs(tap.dy))
    return [busy for loops in sweeps if (busy := [loop for loop in loops if loop.body])]


def _costs(program: Program, roots: Iterable[int], taps: dict[int, Tap]) -> dict[int, int]:
    """Return a sweep's values in order, each with the number of operations to recompute it."""
    code = program.instructions
    wanted = program.needed(roots, lambda index: not code[index].is_plane)
    in_lines = {taps[index].source for index in wanted if index in taps}
    costs: dict[int, int] = {}
    for index in wanted:
        op, args, is_plane, _ = code[index]
        if op == "broadcast" or not is_plane:
            costs[index] = 0
        else:
            costs[index] = 1 + sum(costs[arg] for arg in args if arg not in in_lines)
    return costs


def _fill(program: Program, loops: list[Loop], taps: dict[int, Tap], loop_of: list[int]) -> None:
    """Work back from a sweep's results, and give each value to the loops that make or read it."""
    code = program.instructions
    users: defaultdict[int, set[int]] = defaultdict(set)
    for number, loop in enumerate(loops):
        for index in (*loop.writes.values(), *(code[total].args[0] for total in loop.sums)):
            users[index].add(number)
    shifted: set[int] = set()
    for index, cost in reversed(_costs(program, users, taps).items()):
        producers = users[index]
        if index in shifted or (len(producers) > 1 and cost > MAX_RECOMPUTE_COST):
            producer = loop_of[index] if index in shifted else min(producers)
            loops[producer].lines.append(index)
            for number in producers - {producer}:
                loops[number].body.insert(0, index)
                loops[number].taps[index] = Tap(index)
            producers = {producer}
        for number in producers:
            loops[number].body.insert(0, index)
            if index in taps:
                loops[number].taps[index] = taps[index]
                shifted.add(taps[index].source)
            elif code[index].op != "broadcast":
                for arg in code[index].args:
                    users[arg].add(number)
