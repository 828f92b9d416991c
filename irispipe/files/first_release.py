"""Recognises the results of release 0.1.0, which kept no ledger, by what they say of themselves."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from irispipe.files import SUMMARY, TIMELINE, TRACE
from irispipe.files.rule import files_at

COPYING_S = 60
"""A result that is newer than its summary by more than a copy would explain has been edited."""
_PICTURE = re.compile(r"\d{6,}\.png|times\.csv")
_SHEET = re.compile(
    r"(nodes|edges|paths|percentiles|hops|throughput|depth|edge-latency|drops|busy|blocked|cpu"
    r"|memory|processes|results)\.csv"
)


def find(root: Path) -> set[Path]:
    """Return the files in `root` that its runs, reports and sweeps wrote."""
    found = _results(root)
    found.update(filter(is_record, (root / TIMELINE, root / TRACE)))
    for page in root.glob("*.html"):
        if " · irispipe</title>".encode() in head(page):
            sheets = files_at(page.with_name(f"{page.stem}-data"))
            found |= {page, *(file for file in sheets if _SHEET.fullmatch(file.name))}
    if read_record(root / "sweep.json", "shared"):
        found.add(root / "sweep.json")
        found |= _tables(root) if _is_old_sweep(root) else set()
    if root.parent.name == "points" and read_record(root.parent.with_name("sweep.json"), "shared"):
        found.update(file for path in root.glob("*.partial*") for file in files_at(path))
    return found


def is_record(file: Path) -> bool:
    """Whether a file named like a run's summary, timeline or trace is one."""
    if file.name == TRACE:
        return b'"otherData": {"format_version": ' in head(file)
    return bool(read_record(file, "bottleneck" if file.name == SUMMARY else "t_s"))


def _tables(root: Path) -> set[Path]:
    """A sweep wrote its page last, and its plot in two formats."""
    page, names = root / "report.html", ["sweep.csv", "spread.csv", "search.csv"]
    if all(b"Matplotlib" in head(root / name) for name in ("plot.png", "plot.svg")):
        names += ["plot.png", "plot.svg"]
    return written_with(page, names)


def written_with(page: Path, names: list[str]) -> set[Path]:
    """Return the files of these names beside `page` that are no newer than it."""
    latest_s = page.stat().st_mtime + COPYING_S if page.is_file() else math.inf
    files = filter(Path.is_file, map(page.with_name, names))
    return {file for file in files if file.stat().st_mtime < latest_s}


def _is_old_sweep(root: Path) -> bool:
    manifest = read_record(root / "sweep.json", "shared")
    return bool(manifest) and "inputs" not in manifest


def _results(root: Path) -> set[Path]:
    if not (summary := read_record(root / SUMMARY, "bottleneck")):
        return set()
    found, written_s = {root / SUMMARY}, (root / SUMMARY).stat().st_mtime
    for node in summary["nodes"].values():
        for path in (root / name for name in node["files"]):
            for file in filter(Path.is_file, files_at(path)):
                age_s = file.stat().st_mtime - written_s
                if file == path or node["type"] == "sink.png":
                    ours = age_s < COPYING_S and (file == path or _PICTURE.fullmatch(file.name))
                else:
                    ours = age_s <= 0
                found |= {file} if ours else set()
    return found


def read_record(file: Path, key: str) -> dict[str, Any]:
    """Return one of irispipe's JSON files, known by a key, or nothing if it is something else."""
    if b'"format_version": ' in head(file):
        with suppress(ValueError):
            if isinstance(record := json.loads(file.read_bytes()), dict) and key in record:
                return record
    return {}


def head(file: Path) -> bytes:
    if file.is_file():
        with suppress(OSError), file.open("rb") as opened:
            return opened.read(2048)
    return b""
