"""Measures a sensor's frame rate in the same way with early reset and without."""

from irispipe import Node
from irispipe_nodes.iris.firings import Exposures


class FrameRate(Node):
    """Gives the frames per second of stream time."""

    inputs = {"exposures": Exposures}

    def start(self):
        self.frames = self.total_ns = 0

    def on_packet(self, packet):
        exposures = packet.payload
        self.frames += len(exposures)
        self.total_ns += (exposures.t_ns - exposures.start_ns).sum()
        self.results["frames_per_s"] = 1e9 * self.frames / self.total_ns
