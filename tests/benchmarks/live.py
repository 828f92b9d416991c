"""The CPU of an idle run in a terminal, launcher and workers together; and the throughput of
`load.source` into `load.sink` with `--view` against without, as the median of four runs. That
pipeline has no pictures, and no browser draws the page.

    python -m tests.benchmarks.live [idle] [browser]
"""

import contextlib
import os
import pty
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request

import psutil

from tests.benchmarks.harness import Scorecard
from tests.kit import Command, wait_until, write_deployment

IDLE_S = 20


def chain(length, **source):
    nodes = {"n0": {"type": "load.source", **source}}
    for n in range(1, length - 1):
        nodes[f"n{n}"] = {"type": "load.delay", "service": "1ms", "input": f"n{n - 1}"}
    return nodes | {"sink": {"type": "load.sink", "input": f"n{length - 2}"}}


@contextlib.contextmanager
def in_terminal(nodes, name, processes):
    """Give a run's processes, once it has drawn its table."""
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "irispipe", "run", write_deployment(nodes, file=name)]
    command += ["--processes", processes, "--duration", "60s"]
    drawn = threading.Event()

    def read():
        with contextlib.suppress(OSError):
            while text := os.read(reader, 65536):
                if b"Packets/s" in text:
                    drawn.set()

    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        threading.Thread(target=read, daemon=True).start()
        try:
            assert drawn.wait(30)
            yield [psutil.Process(run.pid), *psutil.Process(run.pid).children()]
        finally:
            run.kill()


def idle(card):
    cases = {"3 nodes in 3 processes": (3, "each"), "30 nodes in one process": (30, "one")}
    with contextlib.ExitStack() as stack:
        runs = [
            stack.enter_context(in_terminal(chain(length, rate_hz=0.01), f"{length}.toml", where))
            for length, where in cases.values()
        ]

        def used():
            return [sum(sum(each.cpu_times()[:2]) for each in run) for run in runs]

        time.sleep(3)
        before = used()
        time.sleep(IDLE_S)
        for name, start, end in zip(cases, before, used(), strict=True):
            share = 100 * (end - start) / IDLE_S
            card.row(f"Idle in a terminal, {name}", share, "% of a core", at_most=1)


def throughput(kind):
    file = write_deployment(chain(2))
    options = ["--duration", "2s", "--overwrite", "--processes", "one"]
    with Command(file, *options, *["--view"] * (kind != "no page")) as run:
        if kind != "no page":
            wait_until(lambda: re.search(r"http://\S+/\n", run.stderr))
            url = re.search(r"http://\S+", run.stderr)[0]
        with contextlib.suppress(OSError):  # The page goes when the run ends.
            while kind == "polling":
                for path in ("figures", "previews", "previews"):
                    urllib.request.urlopen(url + path, timeout=5).read()
                time.sleep(0.5)
        assert run.finish() == 0
    return run.summary["edges"][0]["delivered"] / run.summary["wall_s"]


def browser(card):
    rates = {kind: [] for kind in ("no page", "closed", "polling")}
    for _ in range(4):
        for kind, found in rates.items():
            found.append(throughput(kind))
    plain = statistics.median(rates.pop("no page"))
    for kind, found in rates.items():
        share = 100 * statistics.median(found) / plain
        detail = f"of {plain:,.0f} packets/s without --view"
        card.row(f"Throughput, browser {kind}", share, "%", at_least=95, detail=detail)


if __name__ == "__main__":
    sections = {"idle": idle, "browser": browser}
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or sections:
            sections[name](card)
    card.finish()
