"""Cuts what has crossed a bus into packets, each of which says when its events were sensed."""

from collections.abc import Iterator

from irispipe import Emit
from irispipe_nodes.aer.state import Times
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.iris.firings import Firings
from irispipe_nodes.jit.kernels import kernel

LARGEST_PACKET = 2**20
AGE_ERROR_NS = 1_000_000
"""Latency figures interpolate the events' ages within a packet. To bound the error of that, a
packet whose events had very different delays spans no more than this."""


def in_packets(
    events: Firings | Events, left_ns: Times, arrived_ns: Times, shift_ns: int = 0
) -> Iterator[Emit]:
    """`left_ns` and `arrived_ns` are on the bus's clock, `shift_ns` ahead of the stream's."""
    start = 0
    while start < len(left_ns):
        stop, oldest_ns, newest_ns = _next_packet(left_ns, arrived_ns, start)
        part = events if stop - start == len(left_ns) else events[start:stop]
        yield Emit(part, covers_ns=(oldest_ns - shift_ns, newest_ns - shift_ns))
        start = stop


@kernel
def _next_packet(left_ns: Times, arrived_ns: Times, start: int) -> tuple[int, int, int]:
    """Return where the packet that begins at `start` stops, and its oldest and newest arrival."""
    oldest_ns = newest_ns = arrived_ns[start]
    least_ns = most_ns = left_ns[start] - arrived_ns[start]
    stop = min(start + LARGEST_PACKET, len(left_ns))
    for event in range(start, stop):
        delay_ns = left_ns[event] - arrived_ns[event]
        least_ns, most_ns = min(least_ns, delay_ns), max(most_ns, delay_ns)
        if (
            2 * (most_ns - least_ns) > AGE_ERROR_NS
            and left_ns[event] - left_ns[start] > AGE_ERROR_NS
        ):
            return event, oldest_ns, newest_ns
        oldest_ns, newest_ns = min(oldest_ns, arrived_ns[event]), max(newest_ns, arrived_ns[event])
    return stop, oldest_ns, newest_ns
