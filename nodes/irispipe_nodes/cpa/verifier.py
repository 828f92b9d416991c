"""Checks that a program is well formed. Compiled code checks no bounds, so it relies on this."""

from collections.abc import Iterator

from irispipe_nodes.cpa.instructions import Instruction, Program

OPERANDS = {
    **dict.fromkeys(("load", "const"), 0),
    **dict.fromkeys(("broadcast", "shift", "sum", "neg", "abs", "sqrt"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "minimum", "maximum", "less", "noise"), 2),
    "where": 3,
}
_KINDS = {"const": (False, False), "broadcast": (False, True), "sum": (True, False)}
_KINDS |= dict.fromkeys(("shift", "noise"), (True, True))
"""For each operation: whether it takes planes, and whether it gives one. Others keep the kind."""
_SHIFTS = [
    (*step, border) for step in ((1, 0), (-1, 0), (0, 1), (0, -1)) for border in ("edge", "zero")
]


def _kind(is_plane: bool) -> str:
    return "plane" if is_plane else "scalar"


def verify(program: Program) -> None:
    """Raise `ValueError`, with every fault and its position, unless the program can run."""
    if faults := list(_faults(program)):
        raise ValueError("the CPA program is malformed:\n  " + "\n  ".join(faults))


def _faults(program: Program) -> Iterator[str]:
    for name in sorted(program.planes.keys() & program.scalars.keys()):
        yield f"{name!r} is both a plane and a scalar"
    for name, count in {**program.planes, **program.scalars}.items():
        if not name.isidentifier() or count < 1:
            yield f"register {name!r} needs a Python name and at least one component"
        if 0 < sum((name, i) in program.writes for i in range(count)) < count:
            yield f"only some components of {name!r} are written"
    for index, instruction in enumerate(program.instructions):
        if fault := _instruction_fault(program, index, instruction):
            yield f"instruction {index} ({instruction.op}) {fault}"
    for register, index in program.writes.items():
        if not 0 <= index < len(program.instructions):
            yield f"{register} is written from instruction {index}, which doesn't exist"
        elif register not in program.components(is_plane := program.instructions[index].is_plane):
            yield f"a {_kind(is_plane)} is written to {register}, which is no such register"


def _instruction_fault(program: Program, index: int, instruction: Instruction) -> str | None:
    op, args, is_plane, detail = instruction
    if op not in OPERANDS:
        return f"is not one of: {', '.join(OPERANDS)}"
    if len(args) != OPERANDS[op]:
        return f"takes {OPERANDS[op]} operands, not {len(args)}"
    if not all(0 <= arg < index for arg in args):
        return "reads a value that is not made before it"
    takes, gives = _KINDS.get(op, (is_plane, is_plane))
    if is_plane != gives:
        return f"gives a {_kind(gives)}, not a {_kind(is_plane)}"
    if any(program.instructions[arg].is_plane != takes for arg in args):
        return f"takes only {_kind(takes)}s"
    match op:
        case "load" if detail not in program.components(is_plane):
            return f"reads {detail}, which is not a {_kind(is_plane)} register"
        case "const" if type(detail) is not float:
            return f"needs a float, not {detail!r}"
        case "shift" if detail not in _SHIFTS:
            return f'goes to one of four neighbours, with an "edge" or "zero" border, not {detail}'
        case "noise" if type(detail) is not int or not 0 <= detail < 2**31:
            return f"needs a whole number from 0, not {detail!r}"
    return None
