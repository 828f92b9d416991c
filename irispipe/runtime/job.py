"""A run that is ready to start, and the files that every run leaves."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from irispipe.files import SUMMARY, TIMELINE
from irispipe.measure.trace import write_trace
from irispipe.plan import Plan
from irispipe.runtime.failure import Failure
from irispipe.runtime.hosts import Network
from irispipe.runtime.lifecycle import Setup
from irispipe.runtime.live import Live


@dataclass
class Job:
    plan: Plan
    out: Path
    overwrite: bool = False
    duration_s: float | None = None
    network: Network | None = None
    in_caller: bool = True
    trace: bool = False
    previews: bool = False
    watchers: list[Callable[[Live], Awaitable[None]]] = field(default_factory=list)
    """Run as trio tasks in the launcher, for the length of a run on the real clock."""

    def setup(self) -> Setup:
        return Setup(self.plan.deployment.base, self.out, self.overwrite, self.trace, self.previews)

    def conclude(self, live: Live, failures: list[Failure], interrupted: bool) -> dict[str, Any]:
        """Write the summary and the other records, and return the summary."""
        live.own.final = True
        cause = min(failures, key=lambda failure: failure.symptom, default=None)
        status = "failed" if cause else "interrupted" if interrupted else "ok"
        try:
            summary = live.summary(status, cause)
            self._write(SUMMARY, json.dumps(summary, indent=2))
            self._write(TIMELINE, json.dumps(live.timeline()))
            if self.trace:
                write_trace(self.plan, self.out, live.began_ns)
        except OSError as error:
            problem = f"can't write the run's records to {self.out}: {error.strerror}"
            cause = cause or Failure("")
            cause.message = "; and ".join(filter(None, (cause.message, problem)))
            summary = live.summary("failed", cause)
        return summary

    def _write(self, name: str, text: str) -> None:
        partial = self.out / name.replace(".", ".partial.")
        try:
            partial.write_text(text + "\n")
            partial.replace(self.out / name)
        finally:
            partial.unlink(missing_ok=True)
