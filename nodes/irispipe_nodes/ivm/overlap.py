"""Trims windows of any kind to be consecutive, so that each event and moment counts once."""

from irispipe_nodes.dvs.events import Bin, Events
from irispipe_nodes.dvs.restarts import is_stale


class OverlapTrimmer:
    """Removes the overlap of sliding windows, and closes the gaps between windows by count."""

    def __init__(self) -> None:
        self._stated_end_us: int | None = None
        self._end_us = 0

    def trim(self, window: Bin) -> tuple[Events, int, int]:
        """Return a window's new events, and the start and end of the time that they cover.

        The start is the last window's end, unless a window is missing or the clock restarted.
        """
        events, start_us, end_us = window.events, window.t_start_us, window.t_end_us
        if self._stated_end_us is not None and _follows(window, self._stated_end_us):
            start_us, end_us = self._end_us, max(end_us, self._end_us + 1)
            if window.repeated:
                # `repeated` may refer to a window that a lossy edge dropped.
                unseen = events.t >= self._stated_end_us
                missed = unseen[: window.repeated].any()
                unseen[window.repeated :] = True
                events = events[unseen if missed else slice(window.repeated, None)]
        self._stated_end_us, self._end_us = window.t_end_us, end_us
        return events, start_us, end_us


def _follows(window: Bin, end_us: int) -> bool:
    """Whether this window continues the stream from one that ended at `end_us`."""
    gap_us = window.t_start_us - end_us
    if 2 * gap_us >= window.t_end_us - window.t_start_us:
        return False
    # Only the binner judges restarts. It shows one by starting a window over a second back.
    restarted = is_stale(window.t_start_us, end_us)
    return window.repeated > 0 or (window.t_end_us >= end_us and not restarted)
