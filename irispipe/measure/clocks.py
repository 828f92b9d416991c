"""Estimates another host's clock from round trips, with a bound on the error."""

from dataclasses import dataclass

DRIFT = 100e-6
"""The most that two clocks are taken to drift apart: 50 ppm each, a plain crystal's tolerance."""


@dataclass
class ClockOffset:
    offset_ns: int = 0
    """What to add to the other host's clock to get ours."""
    _error_ns: float = float("inf")
    _measured_ns: int = 0

    def error_ns(self, now_ns: int) -> float:
        return self._error_ns + DRIFT * (now_ns - self._measured_ns)

    def update(self, asked_ns: int, theirs_ns: int, answered_ns: int) -> None:
        """They read their clock between question and answer, so half the trip bounds the error."""
        error_ns = (answered_ns - asked_ns) / 2
        if error_ns <= self.error_ns(answered_ns):
            self.offset_ns = (asked_ns + answered_ns) // 2 - theirs_ns
            self._error_ns, self._measured_ns = error_ns, answered_ns
