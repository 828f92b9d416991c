"""Finished runs, as read back from their folders."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from irispipe.errors import InputError
from irispipe.files import SUMMARY, TIMELINE
from irispipe.measure import summary, timeline


@dataclass
class StoredRun:
    folder: Path
    label: str
    summary: dict[str, Any]
    timeline: dict[str, Any] | None
    """None if only the summary was kept."""


def read_runs(folders: Sequence[Path]) -> list[StoredRun]:
    """Read each run, and label it with the shortest end of its path that tells all runs apart."""
    paths = [folder.resolve() for folder in folders]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{twice[0]} is named twice. Name each run once.")
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return [
        _read_run(folder, Path(*path.parts[-depth:]).as_posix())
        for folder, path in zip(folders, paths, strict=True)
    ]


def _read_run(folder: Path, label: str) -> StoredRun:
    if (folder / "sweep.json").is_file():
        raise InputError(f"{folder} is a sweep, which writes its own {folder / 'report.html'}.")
    if not (folder / SUMMARY).is_file():
        inner = sorted(str(file.parent) for file in folder.glob(f"*/{SUMMARY}"))
        hint = f"such as {inner[-1]}" if inner else "which a run prints as it ends"
        raise InputError(f"there is no {folder / SUMMARY}. Name the folder of a run, {hint}.")
    run = StoredRun(folder, label, _read_json(folder / SUMMARY, summary.FORMAT_VERSION), None)
    if (folder / TIMELINE).exists():
        run.timeline = _read_json(folder / TIMELINE, timeline.FORMAT_VERSION)
    return run


def _read_json(file: Path, version: int) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file} is damaged ({error}). Restore it, or run again.") from None
    if not isinstance(content, dict) or content.get("format_version") != version:
        raise InputError(
            f"{file} is not in irispipe's format {version}. "
            "Make the report with the version that wrote it."
        )
    return content
