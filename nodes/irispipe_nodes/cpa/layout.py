"""The memory layout of a fused program, for one shape of array.

Planes are overwritten in place, which halves their traffic to memory. A row whose old value may
still be wanted goes to a *spare* plane instead, and is copied back when the run ends. That is any
row near the border between two bands, and every row of a plane that is read after it is written.
"""

from irispipe_nodes.cpa.instructions import LANES, Program
from irispipe_nodes.cpa.schedule import Loop, schedule

Register = tuple[str, int]


def _whole_vectors(cells: int) -> int:
    return -(-cells // LANES) * LANES


def loads(program: Program, loop: Loop) -> list[Register]:
    """Return the plane registers that a loop reads from memory."""
    reads = (program.instructions[index] for index in loop.body if index not in loop.taps)
    return [read.detail for read in reads if read.op == "load"]


class MemoryLayout:
    """Planes are stored in this order: the written ones, the others, a spare per written one."""

    def __init__(self, program: Program, shape: tuple[int, int]) -> None:
        self.height, self.width = shape
        self.pitch = _whole_vectors(self.width)
        self.sweeps = schedule(program)
        loops = [loop for sweep in self.sweeps for loop in sweep]
        planes = sorted(program.components(True), key=lambda plane: plane not in program.writes)
        self.planes = {register: slot for slot, register in enumerate(planes)}
        self.written = sum(register in program.writes for register in planes)
        self.scalars = {register: slot for slot, register in enumerate(program.components(False))}
        self.sums = {index: slot for slot, index in enumerate(s for x in loops for s in x.sums)}
        self.halo = max((loop.lead for loop in loops), default=0)
        """How many rows beyond itself a band reads."""
        self.read_late: set[Register] = set()
        """The planes whose old value is read after the new one is written."""
        written: set[Register] = set()
        for sweep in self.sweeps:
            for loop in sorted(sweep, key=lambda loop: -loop.lead):  # As they reach any one row.
                self.read_late |= written.intersection(loads(program, loop))
                written.update(loop.writes)
        self._place_lines()

    def _place_lines(self) -> None:
        self.reach_x: dict[int, int] = {}
        """How far sideways each value in a line buffer is read."""
        depths: dict[int, int] = {}
        for sweep in self.sweeps:
            leads = {index: loop.lead for loop in sweep for index in loop.lines}
            for loop in sweep:
                for index, dx, dy, _ in loop.taps.values():
                    self.reach_x[index] = max(self.reach_x.get(index, 0), abs(dx))
                    depths[index] = max(depths.get(index, 0), leads[index] - loop.lead - dy)
        margin = _whole_vectors(max(self.reach_x.values(), default=0))
        self.line_pitch = self.pitch + 2 * margin
        self.rings: dict[int, tuple[int, int]] = {}
        """For each value in a line buffer: its first cell's address, and its ring's rows."""
        self.line_cells = 0
        for index, depth in depths.items():
            self.rings[index] = self.line_cells + margin, depth + 1
            self.line_cells += self.line_pitch * (depth + 1)
