"""Recognises the files of release 0.1.0, which kept no ledger, by their content and dates."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from irispipe.files import SUMMARY, TIMELINE, TRACE
from irispipe.files.rule import files_at

COPY_TIME_S = 60
"""Copying a folder can make a result this much newer than its summary. A newer one was edited."""
_PNG_SINK_FILE = re.compile(r"\d{6,}\.png|times\.csv")
_REPORT_CSV = re.compile(
    r"(nodes|edges|paths|percentiles|hops|throughput|depth|edge-latency|drops|busy|blocked|cpu"
    r"|memory|processes|results)\.csv"
)


def find_files(root: Path) -> set[Path]:
    """Return the files in `root` that the runs, reports and sweeps of that release wrote."""
    return {*_run_files(root), *_report_files(root), *_sweep_files(root)}


def _run_files(root: Path) -> Iterator[Path]:
    yield from filter(is_record, (root / SUMMARY, root / TIMELINE, root / TRACE))
    if not (summary := read_record(root / SUMMARY, "bottleneck")):
        return
    summary_s = (root / SUMMARY).stat().st_mtime
    for node in summary["nodes"].values():
        for result in (root / name for name in node["files"]):
            for file in filter(Path.is_file, files_at(result)):
                newer_by_s = file.stat().st_mtime - summary_s
                if file == result:
                    is_ours = newer_by_s < COPY_TIME_S
                elif node["type"] == "sink.png":
                    is_ours = newer_by_s < COPY_TIME_S and bool(_PNG_SINK_FILE.fullmatch(file.name))
                else:  # The names in another node's folder are unknown, so only the date tells.
                    is_ours = newer_by_s <= 0
                if is_ours:
                    yield file


def _report_files(root: Path) -> Iterator[Path]:
    for page in root.glob("*.html"):
        if " · irispipe</title>".encode() in first_bytes(page):
            yield page
            data = files_at(page.with_name(f"{page.stem}-data"))
            yield from (file for file in data if _REPORT_CSV.fullmatch(file.name))


def _sweep_files(root: Path) -> Iterator[Path]:
    if manifest := read_record(root / "sweep.json", "shared"):
        yield root / "sweep.json"
        if "inputs" not in manifest:  # Later releases add this key, and list their own tables.
            names = ["sweep.csv", "spread.csv", "search.csv"]
            plots = ["plot.png", "plot.svg"]
            if all(b"Matplotlib" in first_bytes(root / name) for name in plots):
                names += plots
            yield from written_with(root / "report.html", names)
    if root.parent.name == "points" and read_record(root.parent.with_name("sweep.json"), "shared"):
        for partial in root.glob("*.partial*"):  # An interrupted point has no summary to list them.
            yield from files_at(partial)


def written_with(page: Path, names: list[str]) -> set[Path]:
    """Return the files of these names that are no newer than `page`, which was written last."""
    latest_s = page.stat().st_mtime + COPY_TIME_S if page.is_file() else math.inf
    files = filter(Path.is_file, map(page.with_name, names))
    return {file for file in files if file.stat().st_mtime < latest_s}


def is_record(file: Path) -> bool:
    """Whether a file that is named like a run's summary, timeline or trace really is one."""
    if file.name == TRACE:
        return b'"otherData": {"format_version": ' in first_bytes(file)
    return bool(read_record(file, "bottleneck" if file.name == SUMMARY else "t_s"))


def read_record(file: Path, key: str) -> dict[str, Any]:
    """Return the content of one of irispipe's JSON files, if it has `key`. Otherwise return {}."""
    if b'"format_version": ' in first_bytes(file):
        with suppress(ValueError):
            if isinstance(record := json.loads(file.read_bytes()), dict) and key in record:
                return record
    return {}


def first_bytes(file: Path) -> bytes:
    if file.is_file():
        with suppress(OSError), file.open("rb") as opened:
            return opened.read(2048)
    return b""
