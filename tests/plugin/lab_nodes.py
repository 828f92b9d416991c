"""A separate package's node, for the check of the installed wheel."""

from irispipe import Node, Payload


class Meter(Node):
    inputs = {"in": Payload}

    def on_packet(self, packet):
        self.results["bytes_seen"] = self.results.get("bytes_seen", 0) + packet.payload.nbytes
