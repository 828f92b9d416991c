"""Scores IVM against a simulator's truth, in a way that charges it for the windows it misses."""

import numpy as np

from irispipe import Duration, Node, setting
from irispipe_nodes.dvs.motion import Pose
from irispipe_nodes.ivm.rotation import Rotation


class RotationError(Node):
    """Gives the RMS error in angular velocity, over every millisecond and the three axes.

    Each moment takes the trusted estimate whose window covers it, or else the last before it.
    """

    inputs = {"rotation": Rotation, "truth": Pose}
    in_time_order = False
    skip: Duration = setting("700ms", "Time left out at the start, while IVM builds its maps.")

    def start(self):
        self.rows = {"rotation": [(-np.inf, 0, 0, 0)], "truth": []}

    def on_packet(self, packet):
        value = packet.payload
        if packet.port == "truth" or value.trusted:
            self.rows[packet.port].append((value.span_ns()[0], value.wx, value.wy, value.wz))

    def on_end(self):
        estimates = np.array(self.rows["rotation"])
        truth = np.array([row for row in self.rows["truth"] if row[0] >= self.skip])
        if len(truth):
            held = estimates[estimates[:, 0].searchsorted(truth[:, 0], "right") - 1]
            error = np.sqrt(np.mean((held - truth)[:, 1:] ** 2))
            self.results["error_deg_per_s"] = np.degrees(error)
