"""ezmsg, with each unit in a process of its own. Its buffers are its backpressure.

It copies a message into shared memory as it is sent, so the sender can fill one array again and
again. Subscribers read that memory in place. The buffers have their full size from the start.
"""

import asyncio
import time

import ezmsg.core as ez
import numpy as np
import trial
from ezmsg.core.messagemarshal import MessageMarshal

BUFFERS = {"num_buffers": trial.DEPTH, "buf_size": trial.SIZE_BYTES + 4096}


def padding(words):
    """Return bytes to send before an array so that it arrives aligned, which is quicker to read."""
    with MessageMarshal.serialize(0, (b"", words)) as (size, _, _):
        return bytes(-size % 8)


class Sender(ez.Unit):
    OUT = ez.OutputStream(tuple, **BUFFERS)

    @ez.publisher(OUT)
    async def send(self):
        words = np.empty(trial.WORDS, np.int64)
        pad = padding(words)
        for step in trial.schedule():
            if isinstance(step, float):
                await asyncio.sleep(step)
            else:
                yield self.OUT, (pad, trial.fill(words, *step, time.perf_counter_ns()))


class Relay(ez.Unit):
    IN = ez.InputStream(tuple)
    OUT = ez.OutputStream(tuple, **BUFFERS)
    pad = None

    @ez.subscriber(IN)
    @ez.publisher(OUT)
    async def pass_on(self, message):
        if self.pad is None:
            self.pad = padding(message[1])
        yield self.OUT, (self.pad, message[1])


class ReaderSettings(ez.Settings):
    reader: int


class Reader(ez.Unit):
    SETTINGS = ReaderSettings
    IN = ez.InputStream(tuple)

    async def initialize(self):
        self.score = trial.Score(self.SETTINGS.reader)

    @ez.subscriber(IN)
    async def read(self, message):
        if self.score.take(message[1]) == trial.END:
            raise ez.NormalTermination


if __name__ == "__main__":
    last = sender = Sender()
    units, connections = {"SENDER": sender}, []
    if trial.SHAPE == "relay":
        last = units["RELAY"] = Relay()
        connections.append((sender.OUT, last.IN))
    for n in range(trial.READERS):
        reader = units[f"READER{n}"] = Reader(ReaderSettings(n))
        connections.append((last.OUT, reader.IN))
    ez.run(components=units, connections=connections, process_components=list(units.values()))
