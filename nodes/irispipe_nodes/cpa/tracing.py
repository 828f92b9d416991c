"""Writing CPA programs as plain Python: arithmetic on a `Value` emits instructions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any, TypeAlias

from irispipe_nodes.cpa.instructions import Border, Instruction, Origin, Program

Operand: TypeAlias = "Value | float"


def _calling_line() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    return f"{PurePath(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else ""


class _Tape:
    """The instructions so far. An instruction that repeats is emitted only once."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.origins: dict[int, Origin] = {}
        self.part = ""
        self._indices: dict[tuple[Instruction, str], int] = {}

    def emit(self, op: str, args: Iterable["Value"], is_plane: bool, detail: Any = None) -> "Value":
        instruction = Instruction(op, tuple(arg.index for arg in args), is_plane, detail)
        # The detail's text keeps 0.0 apart from -0.0, which equals it.
        index = self._indices.setdefault((instruction, repr(detail)), len(self.instructions))
        if index == len(self.instructions):
            self.instructions.append(instruction)
            self.origins[index] = Origin(self.part, _calling_line())
        return Value(self, index, is_plane)

    def lift(self, operand: Operand, to_plane: bool) -> "Value":
        if not isinstance(operand, Value):
            if getattr(operand, "ndim", 0) or isinstance(operand, list | tuple):
                raise TypeError(
                    "an operand is one plane, scalar or number. Take one component at a time, "
                    "and pass an array through a register"
                )
            operand = self.emit("const", (), False, float(operand))
        if operand.tape is not self:
            raise ValueError("this value belongs to another program; pass it through a register")
        if to_plane and not operand.is_plane:
            return self.emit("broadcast", [operand], True)
        return operand


def _tape_of(op: str, operands: Iterable[Operand]) -> _Tape:
    for operand in operands:
        if isinstance(operand, Value):
            return operand.tape
    raise TypeError(f"{op} needs a plane or a scalar among its operands, not just plain numbers")


def _arithmetic(op: str, *operands: Operand) -> "Value":
    tape = _tape_of(op, operands)
    is_plane = any(isinstance(operand, Value) and operand.is_plane for operand in operands)
    return tape.emit(op, [tape.lift(operand, is_plane) for operand in operands], is_plane)


def _operator(op: str, swap: bool = False) -> Callable[["Value", Operand], "Value"]:
    return lambda a, b: _arithmetic(op, b, a) if swap else _arithmetic(op, a, b)


class Value:
    """A plane or a scalar that the program will compute."""

    def __init__(self, tape: _Tape, index: int, is_plane: bool) -> None:
        self.tape, self.index, self.is_plane = tape, index, is_plane

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)

    __hash__ = object.__hash__
    __array_ufunc__ = None  # A numpy number on the left then leaves the operation to us.

    def __le__(self, other: Operand) -> "Value":
        return ~(self > other)

    def __ge__(self, other: Operand) -> "Value":
        return ~(self < other)

    def __ne__(self, other: Operand) -> "Value":  # type: ignore[override]
        return (self < other) | (self > other)

    def __eq__(self, other: Operand) -> "Value":  # type: ignore[override]
        return ~(self != other)

    def __and__(self, other: "Value") -> "Value":
        return where(self, other, 0)

    def __or__(self, other: "Value") -> "Value":
        return where(self, 1, other)

    def __invert__(self) -> "Value":
        return where(self, 0, 1)

    def __pow__(self, power: int) -> "Value":
        if not isinstance(power, int) or power < 1:
            raise ValueError(f"a power is a whole number from 1, not {power!r}; there is sqrt()")
        return self if power == 1 else self ** (power - 1) * self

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
        if not (hasattr(dx, "__index__") and hasattr(dy, "__index__")):
            raise TypeError("a shift is by whole numbers of cells, the same for every cell")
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


def noise(seed: Operand, count: Operand) -> Value:
    """Return a new plane of near-normal noise of unit variance, set by the seed and the count."""
    tape = _tape_of("noise", (seed, count))
    keys = [tape.lift(seed, True), tape.lift(count, True)]
    return tape.emit("noise", keys, True, len(tape.instructions))


class Registers:
    """The values of a program, as attributes. A register of several components is a list.

    Setting a declared register writes it. Any other name is a temporary, for later parts to read.
    """

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name!r} is read before it is set; there are {sorted(vars(self))}")

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value


def trace(
    parts: Iterable[Callable[[Registers], object]],
    planes: Mapping[str, int],
    scalars: Mapping[str, int] | None = None,
) -> Program:
    """Call `parts` in order and return what they emit. Registers map to their component counts."""
    scalars = scalars or {}
    if not (isinstance(planes, Mapping) and isinstance(scalars, Mapping)):
        raise TypeError('declare registers with their component counts, as {"image": 1, "flow": 2}')
    if both := planes.keys() & scalars.keys():
        raise ValueError(f"{min(both)!r} can't be both a plane and a scalar")
    tape, registers, loads = _Tape(), Registers(), {}
    for name, count in {**planes, **scalars}.items():
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name!r} needs a number of components from 1, not {count!r}")
        loads[name] = [tape.emit("load", (), name in planes, (name, i)) for i in range(count)]
        setattr(registers, name, loads[name][0] if count == 1 else list(loads[name]))
    for part in parts:
        tape.part = getattr(getattr(part, "func", part), "__name__", type(part).__name__)
        if isinstance(part(registers), Value):
            raise TypeError(f"{tape.part} returns a value; a part must assign it, as r.name = ...")
    writes: dict[tuple[str, int], int] = {}
    for name, loaded in loads.items():
        final = getattr(registers, name)
        final = final if isinstance(final, list | tuple) else [final]
        if len(final) != len(loaded):
            raise ValueError(f"{name!r} has {len(loaded)} components, not {len(final)}")
        values = [tape.lift(operand, name in planes) for operand in final]
        if name in scalars and any(value.is_plane for value in values):
            raise ValueError(f"the scalar {name!r} can't hold a plane; take its sum()")
        if any(new.index != old.index for new, old in zip(values, loaded, strict=True)):
            writes |= {(name, i): value.index for i, value in enumerate(values)}
    if not writes:
        others = sorted(vars(registers).keys() - loads.keys())
        raise ValueError(f"the program changes none of its registers {[*loads]}; it sets {others}")
    return Program(dict(planes), dict(scalars), tuple(tape.instructions), writes, tape.origins)
