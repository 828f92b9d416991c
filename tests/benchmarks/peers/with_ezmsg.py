"""ezmsg, with each unit in a process of its own. Its buffers are its backpressure."""

import asyncio
import time

import ezmsg.core as ez
import numpy as np
import trial


class Sender(ez.Unit):
    OUT = ez.OutputStream(tuple, num_buffers=trial.depth(), buf_size=trial.size_bytes() + 4096)

    @ez.publisher(OUT)
    async def send(self):
        data = np.ones(trial.size_bytes(), np.uint8)
        for step in trial.schedule():
            if isinstance(step, float):
                await asyncio.sleep(step)
            else:
                yield self.OUT, (step, time.perf_counter_ns(), data)


class Receiver(ez.Unit):
    IN = ez.InputStream(tuple)

    async def initialize(self):
        self.score = trial.Score()

    @ez.subscriber(IN)
    async def receive(self, message):
        self.score.take(*message)
        if message[0] == trial.END:
            raise ez.NormalTermination


if __name__ == "__main__":
    sender, receiver = Sender(), Receiver()
    ez.run(
        components={"SENDER": sender, "RECEIVER": receiver},
        connections=[(sender.OUT, receiver.IN)],
        process_components=[sender, receiver],
    )
