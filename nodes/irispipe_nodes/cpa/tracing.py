"""Writing CPA programs as plain Python: arithmetic on a `Value` emits instructions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from irispipe_nodes.cpa.instructions import Border, Instruction, Program

Operand: TypeAlias = "Value | float"


class _Tape:
    """The instructions so far. One that repeats is emitted once."""

    def __init__(self) -> None:
        self.places: dict[Instruction, int] = {}

    def emit(self, op: str, args: Iterable["Value"], is_plane: bool, detail: Any = None) -> "Value":
        instruction = Instruction(op, tuple(arg.place for arg in args), is_plane, detail)
        return Value(self, self.places.setdefault(instruction, len(self.places)), is_plane)

    def lift(self, operand: Operand, to_plane: bool) -> "Value":
        if not isinstance(operand, Value):
            operand = self.emit("const", (), False, float(operand))
        if operand.tape is not self:
            raise ValueError("this value belongs to another program; pass it through a register")
        if to_plane and not operand.is_plane:
            return self.emit("broadcast", [operand], True)
        return operand


def _arithmetic(op: str, *operands: Operand) -> "Value":
    values = [operand for operand in operands if isinstance(operand, Value)]
    if not values:
        raise TypeError(f"{op} needs a plane or a scalar; use Python's own for plain numbers")
    tape, is_plane = values[0].tape, any(value.is_plane for value in values)
    return tape.emit(op, [tape.lift(operand, is_plane) for operand in operands], is_plane)


def _operator(op: str, swap: bool = False) -> Callable[["Value", Operand], "Value"]:
    return lambda a, b: _arithmetic(op, b, a) if swap else _arithmetic(op, a, b)


class Value:
    """A plane or a scalar that the program will compute."""

    def __init__(self, tape: _Tape, place: int, is_plane: bool) -> None:
        self.tape, self.place, self.is_plane = tape, place, is_plane

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)

    def __neg__(self) -> "Value":
        return _arithmetic("neg", self)

    def __abs__(self) -> "Value":
        return _arithmetic("abs", self)

    def __bool__(self) -> bool:
        raise TypeError("a CPA program can't branch; use where(), minimum() or maximum()")

    def shift(self, dx: int, dy: int, border: Border = "edge") -> "Value":
        """Return what each cell (x, y) reads at (x + dx, y + dy), one neighbour at a time."""
        if border not in ("edge", "zero"):
            raise ValueError(f'a border is "edge" or "zero", not {border!r}')
        value = self.tape.lift(self, True)
        for step in [(1, 0)] * dx + [(-1, 0)] * -dx + [(0, 1)] * dy + [(0, -1)] * -dy:
            value = self.tape.emit("shift", [value], True, (*step, border))
        return value

    def sum(self) -> "Value":
        """Return the total over all cells, as a scalar."""
        return self.tape.emit("sum", [self.tape.lift(self, True)], False)


def sqrt(a: Value) -> Value:
    return _arithmetic("sqrt", a)


def minimum(a: Operand, b: Operand) -> Value:
    return _arithmetic("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return _arithmetic("maximum", a, b)


def clip(a: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(a, low), high)


def where(mask: Value, a: Operand, b: Operand) -> Value:
    """Return `a` where the mask is not zero, and `b` elsewhere."""
    return _arithmetic("where", mask, a, b)


class Registers:
    """The values of a program, as attributes. A register of several components is a list.

    Setting a declared register writes it. Any other name is a temporary, for later parts to read.
    """

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name!r} is read before it is set; there are {sorted(vars(self))}")

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value


def trace(
    parts: Iterable[Callable[[Registers], None]],
    planes: Mapping[str, int],
    scalars: Mapping[str, int],
) -> Program:
    """Call `parts` in order and return what they emit. Registers map to their component counts."""
    if both := planes.keys() & scalars.keys():
        raise ValueError(f"{min(both)!r} can't be both a plane and a scalar")
    tape, registers, loads = _Tape(), Registers(), {}
    for name, count in {**planes, **scalars}.items():
        loads[name] = [tape.emit("load", (), name in planes, (name, i)) for i in range(count)]
        setattr(registers, name, loads[name][0] if count == 1 else list(loads[name]))
    for part in parts:
        part(registers)
    writes: dict[tuple[str, int], int] = {}
    for name, loaded in loads.items():
        final = getattr(registers, name)
        final = final if isinstance(final, list | tuple) else [final]
        if len(final) != len(loaded):
            raise ValueError(f"{name!r} has {len(loaded)} components, not {len(final)}")
        values = [tape.lift(operand, name in planes) for operand in final]
        if name in scalars and any(value.is_plane for value in values):
            raise ValueError(f"the scalar {name!r} can't hold a plane; take its sum()")
        if any(new.place != old.place for new, old in zip(values, loaded, strict=True)):
            writes |= {(name, i): value.place for i, value in enumerate(values)}
    return Program(dict(planes), dict(scalars), tuple(tape.places), writes)
