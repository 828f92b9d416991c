"""Two test hosts in network namespaces, joined by a veth pair. One has its clock a day ahead."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from irispipe.edges.keys import create_keys
from tests.kit import Command, write_deployment

ADDRESSES = {"near": "192.0.2.1", "far": "192.0.2.2"}


class Network:
    def __init__(self):
        self.spaces = {host: f"irispipe-{os.getpid()}-{host}" for host in ADDRESSES}

    def __enter__(self):
        near, far = self.spaces.values()
        for space in (near, far):
            subprocess.run(["ip", "netns", "add", space], check=True)
        self.do("near", f"ip link add wire type veth peer name wire netns {far}")
        for host, address in ADDRESSES.items():
            self.do(host, f"ip addr add {address}/24 dev wire")
            self.do(host, "ip link set wire up; ip link set lo up")
            create_keys(Path("keys"), host)
        return self

    def __exit__(self, *_):
        for space in self.spaces.values():
            subprocess.run(["ip", "netns", "delete", space], check=False)

    def do(self, host, script):
        command = ["ip", "netns", "exec", self.spaces[host], "sh", "-ec", script]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def deploy(self, nodes, file="graph.toml"):
        return write_deployment(nodes, {h: {"address": a} for h, a in ADDRESSES.items()}, file)

    def prefix(self, host):
        shift = ["unshare", "--time", "--monotonic", "86400"] * (host == "far")
        return ["ip", "netns", "exec", self.spaces[host], *shift]

    def run(self, host, file="graph.toml", *options, out=None):
        return Command(file, "--host", host, *options, out=out or host, prefix=self.prefix(host))

    @contextmanager
    def cut(self):
        """Drop packets as they arrive, so that neither sender is told."""
        rule = "add table ip cut; add chain ip cut in { type filter hook input priority 0; }"
        for host in ADDRESSES:
            self.do(host, f"nft '{rule}; add rule ip cut in iifname wire drop'")
        yield
        for host in ADDRESSES:
            self.do(host, "nft delete table ip cut")
