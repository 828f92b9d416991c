"""Whether a window's events are those of a camera that turns before a still scene."""

from typing import NamedTuple

import numpy as np

from irispipe_nodes.cpa.interpreter import Interpreter

SUMS = ("texture", "energy", "support")
LEAST_EXPLAINED, LEAST_BALANCE, LEAST_SPREAD = 0.3, 0.1, 0.45
_SQUARE = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]


class Evidence(NamedTuple):
    explained: float = 0.0
    """The share of the events' energy that the motion accounts for."""
    balance: float = 0.0
    """How well the texture constrains the weakest axis, against the strongest."""
    spread: float = 0.0
    """The variance of position of the explained events, against that of the whole view."""

    @property
    def moving(self) -> bool:
        return self.explained > LEAST_EXPLAINED

    @property
    def turning(self) -> bool:
        return self.moving and self.balance > LEAST_BALANCE and self.spread > LEAST_SPREAD


class Judge:
    """Reads the sums that `correct_rotation` and `explain_events` leave in an array."""

    def __init__(self, cpa: Interpreter) -> None:
        self._cpa = cpa
        self._whiten = np.linalg.inv(np.linalg.cholesky(cpa["M0"][_SQUARE]))
        self._variance = float(cpa["B"][2::3].var(axis=(1, 2), dtype=np.float64).sum())

    def clear(self) -> None:
        for name in SUMS:
            self._cpa[name] = 0

    def weigh(self) -> Evidence:
        """Return what the steps since `clear` show."""
        seen, missed = self._cpa["energy"].tolist()
        across = self._cpa["support"].sum(axis=0)[3:-3]
        mass = across.sum()
        texture = self._whiten @ self._cpa["texture"][_SQUARE] @ self._whiten.T
        least, _, most = np.linalg.eigvalsh(texture).tolist()
        if min(seen, mass, most) <= 0:
            return Evidence()
        cum = across.cumsum() / mass
        ext = np.mean((cum > .02) & (cum < .98))
        strips = np.add.reduceat(across, np.arange(24) * len(across) // 24)
        return Evidence(1 - missed / seen, least / most, np.mean(strips > 0.12 * strips.mean()))
