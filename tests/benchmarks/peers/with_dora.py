"""dora-rs. It never blocks a sender, so the trial's window bounds its queue.

With `backpressure`, packets are copied through its daemon, which suits small ones. With its default
policy it uses shared memory, and lends the sender a buffer to fill.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import trial
from dora import Node

WINDOW = trial.DEPTH * (2 if trial.SHAPE == "relay" else 1)
POOL_BYTES = 128 * 2**20


def has_pool():
    return any(file.stat().st_size >= POOL_BYTES for file in Path("/dev/shm").iterdir())


def send(way):
    node, words = Node(), np.empty(trial.WORDS, np.int64)
    array = pa.array(words.view(np.uint8))  # It shares the memory of `words`.
    needs_pool = way == "lent" and trial.SIZE_BYTES >= 4096  # Smaller packets are always copied.
    time.sleep(0.3)  # Packets sent before the receiver subscribes would be lost.
    for step in trial.blocking_schedule(WINDOW):
        if step[0] == trial.REPORT and needs_pool and not has_pool():
            sys.exit("dora has no shared memory. Raise the limit on locked memory (`ulimit -l`).")
        began_ns = time.perf_counter_ns()
        if way == "lent":
            with node.send_output_raw("out", trial.SIZE_BYTES) as buffer:
                trial.fill(np.frombuffer(buffer, np.int64), *step, began_ns)
        else:
            trial.fill(words, *step, began_ns)
            node.send_output("out", array)


def relay(_):
    node = Node()
    for event in node:
        if event["type"] == "INPUT":
            node.send_output("out", event["value"])


def read(reader):
    score = trial.Score(int(reader))
    for event in Node():
        if event["type"] == "INPUT":
            score.take(np.frombuffer(event["value"].to_numpy(), np.int64))


def launch(way):
    def node(name, role, argument, source=None):
        edge = {"source": f"{source}/out", "queue_size": max(WINDOW, 1000)}
        edge |= {"queue_policy": way} if way == "backpressure" else {}
        table = {"id": name, "path": sys.executable, "args": f"{__file__} {role} {argument}"}
        table |= {"inputs": {"in": edge}} if source else {}
        return table | ({} if role == "read" else {"outputs": ["out"]})

    nodes = [node("send", "send", way)]
    nodes += [node("relay", "relay", way, "send")] if trial.SHAPE == "relay" else []
    nodes += [node(f"read{n}", "read", n, nodes[-1]["id"]) for n in range(trial.READERS)]
    Path("flow.yml").write_text(json.dumps({"nodes": nodes}))
    settings = {"DORA_ZENOH_MULTICAST": "off", "DORA_NODE_SHM_POOL_SIZE": str(POOL_BYTES)}
    command = [Path(sys.executable).with_name("dora"), "run", "flow.yml", "--stop-after", "40s"]
    subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    {"send": send, "relay": relay, "read": read}.get(sys.argv[1], launch)(sys.argv[-1])
