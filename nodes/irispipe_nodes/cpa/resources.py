"""Counts the resources that a program needs, as in the paper's Table I, and checks if it fits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import frexp

from irispipe_nodes.cpa.assembly import ChipStep, assemble
from irispipe_nodes.cpa.chips import Chip
from irispipe_nodes.cpa.instructions import Program
from irispipe_nodes.cpa.verifier import verify

IDEAL = Chip(name="an ideal array")


@dataclass(frozen=True)
class ResourceReport:
    """Counts are of one run, and of the cells' work. The controller's scalar work is left out."""

    chip: Chip
    parts: Mapping[str, int]
    """The instructions of each part. One that two parts share counts for the first."""
    declared: int
    temporaries: int
    masks: int
    cycles: int
    frames_per_second: float | None
    """None if the program doesn't fit, or the chip has no clock rate."""
    reasons: tuple[str, ...]
    """Why the program doesn't fit."""

    @property
    def fits(self) -> bool:
        return not self.reasons

    @property
    def instructions(self) -> int:
        return sum(self.parts.values())

    @property
    def registers(self) -> int:
        return self.declared + self.temporaries

    def __str__(self) -> str:
        if self.reasons:
            return "\n- ".join([f"The program does not fit {self.chip.name}:", *self.reasons])
        rate = f", frames a second {self.frames_per_second:,.0f}" if self.frames_per_second else ""
        return (
            f"The program fits {self.chip.name}: instructions {self.instructions}, "
            f"registers {self.registers}, masks {self.masks}, cycles {self.cycles}{rate}."
        )


def assess(
    program: Program,
    chip: Chip = IDEAL,
    shape: tuple[int, int] | None = None,
    *,
    runs_per_frame: int = 1,
) -> ResourceReport:
    """Count what the program needs, on an array of `shape` if given, and check that it fits."""
    verify(program)
    if runs_per_frame < 1:
        raise ValueError(f"a frame takes at least one run, not {runs_per_frame}")
    steps = [part for step in assemble(program) if step.on_array for part in _lower(step, chip)]
    declared = sum(program.planes.values())
    # The step that first uses the last temporary is where the most are in use.
    first_writes = {step.target: step for step in reversed(steps)}
    temporaries, masks = (sum(name[:2] == kind for name in first_writes) for kind in ("%t", "%m"))
    reasons = []
    if shape and chip.shape and (shape[0] > chip.shape[0] or shape[1] > chip.shape[1]):
        has = f"{chip.shape[1]}×{chip.shape[0]}"
        reasons.append(f"It needs {shape[1]}×{shape[0]} cells, and the chip has {has}.")
    if chip.registers is not None and declared + temporaries > chip.registers:
        planes = ", ".join(name + f" ×{n}" * (n > 1) for name, n in program.planes.items())
        peak = first_writes.get(f"%t{temporaries - 1}")
        more = f", and {temporaries} more are in use {_where(peak)}" if peak else ""
        reasons.append(
            f"It needs {declared + temporaries} analogue registers, and the chip has "
            f"{chip.registers}: {declared} are declared ({planes}){more}."
        )
    if chip.masks is not None and masks > chip.masks:
        at = _where(first_writes[f"%m{masks - 1}"])
        reasons.append(f"It needs {masks} one-bit registers {at}, and the chip has {chip.masks}.")
    reasons += [*_missing(steps, chip), *_out_of_range(steps, chip)]
    cycles = sum(chip.cycles.get(step.op, 1) for step in steps)
    rate = None
    if chip.clock_hz and cycles and not reasons:
        rate = chip.clock_hz / (cycles * runs_per_frame)
    parts = dict(Counter(step.origin.part for step in steps))
    return ResourceReport(chip, parts, declared, temporaries, masks, cycles, rate, tuple(reasons))


def _where(step: ChipStep) -> str:
    return f"in {step.origin.part} ({step.origin.line})"


def _lower(step: ChipStep, chip: Chip) -> list[ChipStep]:
    """A chip that lacks a product or quotient still scales by ±2ⁿ, by doubling or halving."""
    if step.op not in ("mul", "div") or step.op not in chip.lacks:
        return [step]
    value, factor = step.sources
    if step.op == "mul" and isinstance(value, float):
        value, factor = factor, value
    if isinstance(factor, str) or abs(frexp(factor)[0]) != 0.5:
        return [step]
    power = (frexp(factor)[1] - 1) * (1 if step.op == "mul" else -1)
    ops = ["add"] * power + ["halve"] * -power + ["neg"] * (factor < 0)
    return [step._replace(op=op, sources=(value,)) for op in ops or ["move"]]


def _missing(steps: list[ChipStep], chip: Chip) -> Iterator[str]:
    for op in chip.lacks:
        if uses := [step for step in steps if step.op == op]:
            parts = Counter(step.origin.part for step in uses)
            counts = ", ".join(f"{n} in {part}" for part, n in parts.items())
            first = uses[0].origin.line or uses[0]
            yield f"It needs {op}, which the chip lacks: {counts}. The first is at {first}."


def _out_of_range(steps: list[ChipStep], chip: Chip) -> Iterator[str]:
    """Only constants can be checked here. `Chip.simulate` shows what saturates on real data."""
    if chip.limit and chip.errors_in == "instructions":
        uses = {n: step for step in steps for n in step.sources if isinstance(n, float)}
        for number, step in uses.items():
            if abs(number) > chip.limit:
                yield f"The constant {number:g} {_where(step)} is beyond ±{chip.limit:g}."
