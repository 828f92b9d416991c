"""A node as a user might first write it, for the pipelines of `tricks.py`."""

from collections import Counter

from irispipe import Node
from irispipe_nodes import Bin


class BusiestPixel(Node):
    """Loops over events in plain Python, and so holds the GIL."""

    inputs = {"in": Bin}
    blocking = True

    def on_packet(self, packet):
        events, counts = packet.payload.events, Counter()
        for x, y in zip(events.x, events.y, strict=True):
            counts[x, y] += 1
        self.results["most"] = max(self.results.get("most", 0), *counts.values(), 0)
