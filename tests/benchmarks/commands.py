"""Runs the `irispipe` program as a user would, for the benchmarks that time whole commands."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PROGRAM = str(Path(sys.executable).with_name("irispipe"))


class Ran(NamedTuple):
    began_ns: int
    seconds: float
    peak_mb: float
    """Of the largest process."""
    user_s: float
    system_s: float


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def irispipe(*arguments, env=None, program=(PROGRAM,)):
    with Path("output.txt").open("w") as output:
        began_ns = time.perf_counter_ns()
        command = [*program, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds = (time.perf_counter_ns() - began_ns) / 1e9
    if process.returncode:
        sys.exit(Path("output.txt").read_text())
    return Ran(began_ns, seconds, usage.ru_maxrss / 1000, usage.ru_utime, usage.ru_stime)


def run(file, *options, env=None):
    """Run a deployment. Return how the command went, and its summary."""
    ran = irispipe("run", file, "--out", "out", "--overwrite", *options, env=env)
    return ran, json.loads(Path("out/summary.json").read_text())
