"""The base of both trackers: a processor array that holds the metric model's maps."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.cpa.instructions import Program
from irispipe_nodes.cpa.interpreter import Interpreter
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.ivm.geometry import choose_pool, flow_basis, gram_matrix, pooled
from irispipe_nodes.ivm.model import Model
from irispipe_nodes.ivm.operators import PAIRS
from irispipe_nodes.ivm.trust import TrustJudge

Machine = Callable[[Program, tuple[int, int]], Interpreter]
MARGIN = 3
"""Cells at the border that stay out of the sums, because the map I has only just seen them."""


class Maps:
    """An array `cpa` with a model's constant planes loaded. A cell is `pool` × `pool` pixels."""

    def __init__(
        self,
        calibration: Calibration,
        width: int,
        height: int,
        pool: int | None,
        model: Model,
        machine: Machine,
    ) -> None:
        self.size, self.pool = (width, height), choose_pool(width, height, pool)
        self.basis = basis = pooled(flow_basis(calibration, width, height), self.pool) / self.pool
        """B, 2 × 3 × rows × columns: a rotation θ in radians makes the flow Bθ in cells."""
        rows, columns = basis.shape[2:]
        grid = np.ix_(range(2), range(3), [0, rows // 2, -1], [0, columns // 2, -1])
        self._probes = np.moveaxis(basis[grid], 1, -1).reshape(-1, 3)
        self._program = model.program()
        self.cpa = cpa = machine(self._program, (rows, columns))
        m0 = gram_matrix(basis) / (rows * columns)
        cpa["B"] = basis.reshape(6, rows, columns)
        cpa["M0"], cpa["cells"] = [m0[pair] for pair in PAIRS], rows * columns
        cpa["region"][1:-1, 1:-1] = 1
        cpa["region"][MARGIN:-MARGIN, MARGIN:-MARGIN] = 2
        self.judge = TrustJudge(cpa)
        self.runs = 0
        """How often the program has run."""

    @property
    def intensity(self) -> NDArray[np.float32]:
        """Log intensity in contrast thresholds, up to a constant."""
        return self.cpa["picture"].copy()

    @property
    def gradient(self) -> NDArray[np.float32]:
        """G, 2 × rows × columns: the slope of `intensity` across and down."""
        return np.array(np.gradient(self.intensity)[::-1])

    def _largest_flow(self, rotation: NDArray[np.float64]) -> float:
        """Return the largest flow that a rotation makes at the corners, edges and centre."""
        return float(max(map(abs, self._probes.dot(rotation).tolist())))
