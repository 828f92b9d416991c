"""dora-rs. It never blocks a sender, so the trial's window keeps it lossless."""

import json
import os
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import trial
from dora import Node


def send():
    node, data = Node(), np.ones(trial.size_bytes(), np.uint8)
    array = pa.array(data)  # It shares `data`'s memory.
    time.sleep(0.3)  # Packets sent before the receiver subscribes would be lost.
    for phase in trial.blocking_schedule(trial.depth()):
        struct.pack_into("qq", data, 0, phase, time.perf_counter_ns())
        node.send_output("out", array)


def receive():
    score = trial.Score()
    for event in Node():
        if event["type"] == "INPUT":
            data = event["value"].to_numpy()
            score.take(*struct.unpack_from("qq", data), data)


def launch(policy):
    edge = {"source": "send/out", "queue_size": 1000}
    edge |= {"queue_policy": policy} if policy != "default" else {}
    nodes = [{"id": "send", "outputs": ["out"]}, {"id": "receive", "inputs": {"in": edge}}]
    nodes = [node | {"path": sys.executable, "args": f"{__file__} {node['id']}"} for node in nodes]
    Path("flow.yml").write_text(json.dumps({"nodes": nodes}))
    settings = {"DORA_ZENOH_MULTICAST": "off", "DORA_NODE_SHM_POOL_SIZE": str(128 * 2**20)}
    command = [Path(sys.executable).with_name("dora"), "run", "flow.yml", "--stop-after", "40s"]
    subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    {"send": send, "receive": receive}.get(sys.argv[1], lambda: launch(sys.argv[1]))()
