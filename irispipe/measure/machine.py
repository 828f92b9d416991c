"""What a run ran on, and what its processes used."""

import contextlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

PACKAGES = ("irispipe", "numpy", "numba", "trio", "pyzmq", "msgpack")


@cache
def describe_machine() -> dict[str, Any]:
    cpu = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        cpu = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    return {
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": cpu,
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "python": platform.python_version(),
    }


@cache
def describe_versions() -> dict[str, str]:
    return {package: version(package) for package in PACKAGES}


class Usage:
    """One process's CPU time since the sources began, and its resident memory."""

    def __init__(self, host: str | None) -> None:
        self.figures: dict[str, Any] = {"pid": None, "host": host, "cpu_s": 0.0}
        self.figures |= {"memory_bytes": 0, "peak_memory_bytes": 0}
        self._cpu_s = 0.0

    def sample(self, pid: int) -> None:
        figures = self.figures
        with contextlib.suppress(psutil.Error):  # It has died, and its last figures stand.
            if pid != figures["pid"]:
                self._process = psutil.Process(pid)
            cpu_s = sum(self._process.cpu_times()[:2])
            if pid == figures["pid"]:
                figures["cpu_s"] = round(figures["cpu_s"] + cpu_s - self._cpu_s, 6)
            figures["pid"], self._cpu_s = pid, cpu_s
            figures["memory_bytes"] = memory = self._process.memory_info().rss
            figures["peak_memory_bytes"] = max(figures["peak_memory_bytes"], memory)
