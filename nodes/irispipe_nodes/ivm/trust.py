"""Tests whether a window's events come from a camera that turns in front of a still scene."""

from typing import NamedTuple

import numpy as np

from irispipe_nodes.cpa.interpreter import Interpreter

SUMS = ("texture", "energy", "support")
STRIPS, OCCUPIED, TAIL = 24, 0.12, 0.02
"""The view is cut into `STRIPS` vertical strips. One is covered if it has over `OCCUPIED` of their
mean support. Extents ignore the outermost `TAIL` of the support on each side."""
GRACE_US = 300_000
_SQUARE = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]
"""Expands a symmetric matrix from its six elements."""


class Evidence(NamedTuple):
    explained: float = 0.0
    """The share of the events' energy that the motion accounts for."""
    balance: float = 0.0
    """How well the texture constrains the weakest axis, against the strongest."""
    extent: float = 0.0
    """The share of the view's width from the first explained events to the last."""
    cover: float = 0.0
    """The share of the view's width that has such events."""
    height: float = 0.0
    """Like `extent`, down the view."""

    def exceeds(self, least: "Evidence") -> bool:
        return all(ours > theirs for ours, theirs in zip(self, least, strict=True))


CONVINCING = Evidence(explained=0.3, balance=0.1, extent=0.68, cover=0.5, height=0.5)
SUFFICIENT = Evidence(explained=0.05, balance=0.05, extent=0.45, cover=0.3, height=0.3)
"""Enough for `GRACE_US` after a convincing window, as when the camera slows or sweeps the sky."""


class TrustJudge:
    """Reads the sums that `correct_rotation` and `explain_events` leave in an array."""

    def __init__(self, cpa: Interpreter) -> None:
        self._cpa = cpa
        self._whiten = np.linalg.inv(np.linalg.cholesky(cpa["M0"][_SQUARE]))
        width = cpa.shape[1]
        self._strips = np.unique(np.arange(STRIPS) * width // STRIPS)
        self.restart()

    def restart(self) -> None:
        self.evidence, self.turning, self._grace_us = Evidence(), False, 0

    def clear(self) -> None:
        for name in SUMS:
            self._cpa[name] = 0

    def update(self, length_us: int) -> None:
        """Set `evidence` and `turning` from the steps since `clear`, which covered this long."""
        self.evidence = self._measure()
        convinced = self.evidence.exceeds(CONVINCING)
        self._grace_us = GRACE_US if convinced else self._grace_us - length_us
        self.turning = self._grace_us > 0 and self.evidence.exceeds(SUFFICIENT)

    def lacks_only_height(self) -> bool:
        return not self.turning and self.evidence._replace(height=1).exceeds(CONVINCING)

    def _measure(self) -> Evidence:
        seen, missed = self._cpa["energy"].tolist()
        across, down = self._cpa["support"].sum(axis=0), self._cpa["support"].sum(axis=1)
        total = float(across.sum())
        texture = self._whiten @ self._cpa["texture"][_SQUARE] @ self._whiten.T
        least, _, most = np.linalg.eigvalsh(texture).tolist()
        if min(seen, total, most) <= 0:
            return Evidence()
        extent, height = (
            int(np.count_nonzero(abs(line.cumsum() / total - 0.5) < 0.5 - TAIL)) / len(line)
            for line in (across, down)
        )
        strips = np.add.reduceat(across, self._strips)
        cover = np.count_nonzero(strips > OCCUPIED * total / len(strips)) / len(strips)
        return Evidence(1 - missed / seen, least / most, extent, float(cover), height)
