"""Bare blocking pyzmq over ipc: the floor for latency."""

import os
import struct
import subprocess
import sys
import time

import numpy as np
import trial
import zmq

ADDRESS = f"ipc://{os.environ['TRIAL_FOLDER']}/socket"


def send(socket):
    socket.connect(ADDRESS)
    data = np.ones(trial.size_bytes(), np.uint8)
    for phase in trial.blocking_schedule(trial.depth()):
        struct.pack_into("qq", data, 0, phase, time.perf_counter_ns())
        socket.send(data)


def receive(socket):
    socket.bind(ADDRESS)
    score, phase, copy = trial.Score(), None, trial.size_bytes() < 65536
    while phase != trial.END:
        data = np.frombuffer(socket.recv(copy=copy), np.uint8)
        phase, sent_ns = struct.unpack_from("qq", data)
        score.take(phase, sent_ns, data)


if __name__ == "__main__":
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.hwm = 0
        if sys.argv[1:]:
            send(socket)
        else:
            with subprocess.Popen([sys.executable, __file__, "send"]):
                receive(socket)
