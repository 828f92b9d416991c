"""Chip profiles: what real hardware takes away from the ideal array (the paper's Section III-D).

    Chip(bits=8, limit=16, noise=0.05, errors_in="registers").simulate(program, shape, seed=1)

returns an array that is used like `Fused`. The errors are added to the program as instructions, so
both machines run them alike. Their sizes are scalars, so a sweep over one compiles only once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Literal

from irispipe import InputError
from irispipe_nodes.cpa.fused import Fused
from irispipe_nodes.cpa.instructions import ARITHMETIC, Program
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.cpa.tracing import Registers, Value, clip, noise, trace

OPERATIONS = (*ARITHMETIC, "shift", "sum", "noise", "move", "halve")
"""What a chip may lack, or need several cycles for. `halve` stands in for some products."""
MAX_BITS = 23
_ROUNDER = 1.5 * 2**23
"""Adding this to a float32 and taking it away again rounds to a whole number."""


@dataclass(frozen=True, kw_only=True)
class Chip:
    """A real array's budgets and errors. Whatever is left out is ideal."""

    name: str = "the chip"
    shape: tuple[int, int] | None = None
    """Its cells, as (height, width)."""
    registers: int | None = None
    """Analogue registers in a cell."""
    masks: int | None = None
    """One-bit registers in a cell."""
    lacks: tuple[str, ...] = ()
    """Operations that the cells don't have. The controller has them all."""
    clock_hz: float | None = None
    cycles: Mapping[str, int] = field(default_factory=dict)
    """Clock cycles for each operation that takes more than one."""
    limit: float | None = None
    """Values saturate at ± this."""
    bits: int | None = None
    """With a limit, values are multiples of 2·limit / 2^bits. Without, significant bits."""
    noise: float = 0.0
    """The standard deviation of the noise added to a value."""
    bias: float = 0.0
    """An offset added to a value."""
    errors_in: Literal["instructions", "registers"] = "instructions"
    """Errors touch every analogue result, or only the planes that a run leaves in registers."""

    def __post_init__(self) -> None:
        for op in (*self.lacks, *self.cycles):
            if op not in OPERATIONS:
                raise InputError(f"{op!r} is not one of the operations: {', '.join(OPERATIONS)}")
        rules = {
            "registers": ((self.registers or 0) >= 0, "0 or more"),
            "masks": ((self.masks or 0) >= 0, "0 or more"),
            "clock_hz": (self.clock_hz is None or 0 < self.clock_hz < inf, "above 0"),
            "cycles": (min(self.cycles.values(), default=1) >= 1, "1 or more each"),
            "limit": (self.limit is None or 0 < self.limit < inf, "above 0"),
            "bits": (self.bits in (None, *range(1, MAX_BITS + 1)), f"from 1 to {MAX_BITS}"),
            "noise": (0 <= self.noise < inf, "0 or more"),
            "bias": (isfinite(self.bias), "finite"),
            "errors_in": (
                self.errors_in in ("instructions", "registers"),
                '"instructions" or "registers"',
            ),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise InputError(f"a chip's {name} must be {rule}, not {getattr(self, name)!r}")

    def simulate(
        self,
        program: Program,
        shape: tuple[int, int],
        *,
        seed: int = 0,
        machine: Callable[[Program, tuple[int, int]], Interpreter] = Fused,
    ) -> Interpreter:
        """Return an array that runs the program with this chip's errors, whether or not it fits."""
        if not 0 <= seed < 2**24:
            raise InputError(f"a chip's seed must be from 0 to {2**24 - 1}, not {seed}")
        sizes = {"seed": seed, "runs": 0, "noise": self.noise, "bias": self.bias}
        sizes["limit"] = self.limit or 0
        if self.bits:
            fixed_point = self.limit and 2 * self.limit / 2**self.bits
            sizes["grain"] = fixed_point or 2 ** (24 - self.bits) + 1
        sizes = {f"chip_{name}": size for name, size in sizes.items()}
        if taken := sizes.keys() & {*program.planes, *program.scalars}:
            raise InputError(f"the chip keeps the name {min(taken)!r}; rename that register")

        def with_errors(r: Registers) -> None:
            self._replay(program, r)

        scalars = {**program.scalars, **dict.fromkeys(sizes, 1)}
        cpa = machine(trace([with_errors], program.planes, scalars), shape)
        for name, size in sizes.items():
            cpa[name] = size
        return cpa

    def _replay(self, program: Program, r: Registers) -> None:
        """Emit the program again, with errors. Masks and the controller are exact."""
        tape, masks = r.chip_seed.tape, program.masks()
        per_instruction = self.errors_in == "instructions"
        values: list[Value] = []
        for index, (op, args, is_plane, detail) in enumerate(program.instructions):
            value = tape.emit(op, [values[arg] for arg in args], is_plane, detail)
            if per_instruction and is_plane and index not in masks and op != "broadcast":
                value = self._quantise(value if op == "load" else self._add_errors(value, r), r)
            values.append(value)
        results: dict[str, list[Value]] = {}
        for (name, _), index in sorted(program.writes.items()):
            value, op = values[index], program.instructions[index].op
            if value.is_plane and index not in masks and (op == "broadcast" or not per_instruction):
                value = self._quantise(self._add_errors(value, r), r)
            results.setdefault(name, []).append(value)
        vars(r).update(results, chip_runs=r.chip_runs + 1)

    def _add_errors(self, value: Value, r: Registers) -> Value:
        if self.noise:
            value += r.chip_noise * noise(r.chip_seed, r.chip_runs)
        return value + r.chip_bias if self.bias else value

    def _quantise(self, value: Value, r: Registers) -> Value:
        """Return the nearest value that a register can hold."""
        if self.limit:
            value = clip(value, -r.chip_limit, r.chip_limit)
            if self.bits:
                value = (value * (1 / r.chip_grain) + _ROUNDER - _ROUNDER) * r.chip_grain
        elif self.bits:  # Veltkamp's splitting keeps the leading bits.
            spread = value * r.chip_grain
            value = spread - (spread - value)
        return value


SCAMP5 = Chip(
    name="SCAMP-5",
    shape=(256, 256),
    registers=7,
    masks=13,
    lacks=("mul", "div", "sqrt", "noise"),
    clock_hz=10e6,
    # Our estimates. A transfer between its registers negates, so most operations take two.
    cycles={
        **dict.fromkeys(("add", "sub", "shift", "move", "halve"), 2),
        **dict.fromkeys(("abs", "less", "where"), 4),
        **dict.fromkeys(("minimum", "maximum"), 6),
    },
    limit=128,
    bits=8,
)
"""Carey, Barr, Lopich and Dudek's vision chip of 2013. Add the noise and bias of your own."""
