"""irispipe, with all its metrics on, as they always are."""

import sys
import time

import numpy as np
import trial
from numpy.typing import NDArray

from irispipe import Graph, Node, Payload, Source, freeze


class Sample(Payload):
    phase: int
    sent_ns: int
    data: NDArray[np.uint8]


class Sender(Source):
    outputs = {"out": Sample}

    def generate(self):
        data = freeze(np.ones(trial.size_bytes(), np.uint8))
        for step in trial.schedule():
            if isinstance(step, float):
                time.sleep(step)
                yield None
            else:
                yield Sample(step, time.perf_counter_ns(), data)


class Receiver(Node):
    inputs = {"in": Sample}

    def start(self):
        self.score = trial.Score()

    def on_packet(self, packet):
        sample = packet.payload
        self.score.take(sample.phase, sample.sent_ns, sample.data)


if __name__ == "__main__":
    edge = {"from": "sender", "capacity": 1000, "capacity_bytes": "128MB"}
    edge |= {"busy_poll": "2ms"} if sys.argv[1] == "polling" else {}
    graph = Graph().add("sender", Sender).add("receiver", Receiver, input=edge)
    graph.run(processes="one" if sys.argv[1] == "one" else "each")
