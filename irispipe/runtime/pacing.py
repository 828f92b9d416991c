"""Maps a paced source's stream time to wall time."""

from collections.abc import Iterable

TICK_NS = 1_000_000
"""A source that waits for its next packet sends progress this often, in wall time."""
MOST_VIRTUAL_TICKS = 10_000
"""For one wait in virtual time, where a silence of hours should not take minutes to simulate."""


class Pacer:
    """The first stream time that it is asked about is due at `began_ns`."""

    def __init__(self, speed: float, virtual: bool) -> None:
        self._speed, self._virtual = speed, virtual
        self.began_ns = self._last_due_ns = 0
        self.zero_ns: int | None = None

    def due_ns(self, t_ns: int) -> int:
        if self.zero_ns is None:
            self.zero_ns = t_ns
        self._last_due_ns = self.began_ns + round((t_ns - self.zero_ns) / self._speed)
        return self._last_due_ns

    def restart(self) -> None:
        """Have the next stream time be due when the last one was."""
        if self.zero_ns is not None:
            self.began_ns, self.zero_ns = self._last_due_ns, None

    def ticks(self, now_ns: int, until_ns: int) -> Iterable[int]:
        """Return the stream times at which to send progress from now until stream time `until_ns`.

        They stop half a tick short of it, so that no mark delays the packet that is awaited.
        """
        wait_ns = self.due_ns(until_ns) - now_ns
        assert self.zero_ns is not None
        tick_ns = max(TICK_NS, wait_ns // MOST_VIRTUAL_TICKS) if self._virtual else TICK_NS
        step_ns = max(round(tick_ns * self._speed), 1)
        ticks_past = (now_ns - self.began_ns) // tick_ns
        return range(self.zero_ns + (ticks_past + 1) * step_ns, until_ns - step_ns // 2, step_ns)
