"""How old a result's events are when the result is finished: the time from photon to decision.

Latency is wall time from a packet's origin. To get an age, the runtime adds the stream time that
had passed before that origin (the filling of a window) and the delays of modelled hardware, which
move an event's timestamp later than the moment at which it was sensed.
"""

from bisect import bisect_left, bisect_right
from operator import itemgetter

from irispipe.packet import NO_TIME, Timing

_MOST_STRETCHES = 16_384
_START, _END = itemgetter(0), itemgetter(1)
Span = tuple[int, int]


def ages_at_origin(timing: Timing, t_ns: int) -> Span | None:
    """Return what to add to a packet's latency for the age of its newest and its oldest event."""
    sensor_ns, after_origin_ns, start_ns, start_delay_ns, end_delay_ns = timing
    if start_ns == NO_TIME:
        return None
    # Modelled hardware is simulated at once, so a result's time can be ahead of the sensor's.
    ready_ns = (sensor_ns if sensor_ns > t_ns else t_ns) - after_origin_ns
    return ready_ns - t_ns + end_delay_ns, ready_ns - start_ns + start_delay_ns


def merged_timing(first: Timing, last: Timing, between_origins_ns: int) -> Timing:
    """Return the timing of two packets that are merged under the origin of the first."""
    start = last if first[2] == NO_TIME else first
    return last[0], last[1] + between_origins_ns, start[2], start[3], last[4]


class InputDelays:
    """Remembers the modelled delays of a node's recent input, to give its outputs their timing."""

    def __init__(self) -> None:
        self._by_edge: dict[int, list[tuple[int, int, int, int]]] = {}
        """For each delayed packet: its oldest and newest stream time, and the delay of each."""

    def note(self, edge: int, timing: Timing, t_ns: int) -> None:
        """Take in a packet's delays. Nothing is kept until a delayed one has come."""
        _, _, start_ns, start_delay_ns, end_delay_ns = timing
        if start_ns == NO_TIME or not (start_delay_ns or end_delay_ns or self._by_edge):
            return
        stretches = self._by_edge.setdefault(edge, [])
        while stretches and _END(stretches[-1]) > t_ns:  # The clock has gone back.
            stretches.pop()
        if len(stretches) == _MOST_STRETCHES:
            del stretches[: _MOST_STRETCHES // 2]
        stretches.append((start_ns, t_ns, start_delay_ns, end_delay_ns))

    def timing_of(self, span: Span, covers: Span | None, trigger: Timing, t_ns: int) -> Timing:
        """Return the timing of an output with this span, whose trigger has the time `t_ns`.

        `covers` is the stretch of input that the node says it was made from.
        """
        sensor_ns, after_origin_ns, start_ns, start_delay_ns, end_delay_ns = trigger
        first_ns, last_ns = span
        if covers or start_ns == NO_TIME or last_ns < t_ns:
            oldest_ns, newest_ns = self._when_sensed(*covers or span)
        else:  # It is stamped no earlier than its trigger, so it has the trigger's newest event.
            newest_ns, oldest_ns = t_ns - end_delay_ns, start_ns - start_delay_ns
            if first_ns == last_ns:  # A moment stands for all of its trigger.
                first_ns = start_ns
            elif first_ns < start_ns or (first_ns > start_ns and last_ns == t_ns):
                oldest_ns = self._when_sensed(first_ns, last_ns)[0]
        return sensor_ns, after_origin_ns, first_ns, first_ns - oldest_ns, last_ns - newest_ns

    def _when_sensed(self, first_ns: int, last_ns: int) -> Span:
        """Take the modelled delays off two stream times. The most delayed input counts."""
        oldest_ns, newest_ns = first_ns, last_ns
        for stretches in self._by_edge.values():
            first = bisect_left(stretches, first_ns, key=_END)
            last = bisect_right(stretches, last_ns, key=_START) - 1
            if inside := stretches[first : last + 1]:
                # A bus may reorder events, so the oldest or newest can be in any of these packets.
                starts = [start_ns - delay_ns for start_ns, _, delay_ns, _ in inside[1:]]
                ends = [end_ns - delay_ns for _, end_ns, _, delay_ns in inside[:-1]]
                starts.append(first_ns - _delay_at(first_ns, *inside[0]))
                ends.append(last_ns - _delay_at(last_ns, *inside[-1]))
                oldest_ns, newest_ns = min(oldest_ns, *starts), min(newest_ns, max(ends))
        return min(oldest_ns, newest_ns), newest_ns


def _delay_at(t_ns: int, start_ns: int, end_ns: int, start_delay_ns: int, end_delay_ns: int) -> int:
    """Interpolate between the delays of a packet's first and last event."""
    if t_ns >= end_ns:
        return end_delay_ns
    if t_ns <= start_ns:
        return start_delay_ns
    rise_ns = (end_delay_ns - start_delay_ns) * (t_ns - start_ns) // (end_ns - start_ns)
    return start_delay_ns + rise_ns
