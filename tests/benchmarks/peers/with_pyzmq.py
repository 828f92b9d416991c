"""Bare blocking pyzmq over ipc, for one hop: the floor for latency."""

import subprocess
import sys
import time

import numpy as np
import trial
import zmq

ADDRESS = f"ipc://{trial.FOLDER}/socket"


def send(socket):
    socket.connect(ADDRESS)
    words = np.empty(trial.WORDS, np.int64)
    for step in trial.blocking_schedule(trial.DEPTH):
        socket.send(trial.fill(words, *step, time.perf_counter_ns()))


def read(socket):
    socket.bind(ADDRESS)
    score, copy = trial.Score(0), trial.SIZE_BYTES < 65536
    while score.take(np.frombuffer(socket.recv(copy=copy), np.int64)) != trial.END:
        pass


if __name__ == "__main__":
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.hwm = 0
        if sys.argv[1:]:
            send(socket)
        else:
            with subprocess.Popen([sys.executable, __file__, "send"]):
                read(socket)
