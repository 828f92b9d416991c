"""A run that is ready to start, and the files that every run leaves."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from irispipe.errors import InputError
from irispipe.files import RECORDS, SUMMARY, TIMELINE, TRACE
from irispipe.files.claims import locate
from irispipe.files.first_release import read_record
from irispipe.files.folder import ResultFolder
from irispipe.files.locks import taking_turns
from irispipe.launch.hosts import Network
from irispipe.launch.monitor import RunMonitor
from irispipe.measure.trace import write_trace
from irispipe.planning.plan import Plan
from irispipe.runtime.failure import Failure
from irispipe.runtime.lifecycle import NodeSetup


def check_results(plan: Plan, folder: ResultFolder, records: list[str]) -> None:
    """Refuse a run that may not write its records, or the results that its nodes declare."""
    folder.check(*records, overwrite=True)
    results: list[Path] = []
    for node in plan.nodes.values():
        with plan.deployment.blame(node.name):
            own = [name for path in node.writes for name in locate(folder.root, path)]
            folder.check(*own, overwrite=True)
        results += own
    if not folder.overwrite and any((folder.root / name).exists() for name in records):
        # A node that declares nothing is likely to write what it wrote before. If that may not
        # be replaced, --overwrite would be bad advice.
        for name, earlier in read_record(folder.root / SUMMARY, "nodes").get("nodes", {}).items():
            if name in plan.nodes and not plan.nodes[name].writes:
                folder.check(*earlier["files"], overwrite=True)
        folder.refuse_earlier_run()
    if not folder.overwrite:
        folder.check(*results)


@dataclass
class Job:
    plan: Plan
    folder: ResultFolder
    """It is open, and `conclude` closes it."""
    duration_s: float | None = None
    network: Network | None = None
    in_caller: bool = True
    trace: bool = False
    previews: bool = False
    watchers: list[Callable[[RunMonitor], Awaitable[None]]] = field(default_factory=list)
    """Run as trio tasks in the launcher, for the length of a run on the real clock."""
    begun: bool = False
    """Whether the run got past every refusal, and so has taken the place of earlier results."""

    @property
    def out(self) -> Path:
        return self.folder.root

    def setup(self) -> NodeSetup:
        folder = self.folder
        files = folder.root, folder.scratch, folder.token, folder.inputs.paths, folder.overwrite
        return NodeSetup(
            self.plan.deployment.base, *files, self.trace, self.previews, self.plan.virtual
        )

    def begin(self) -> Failure | None:
        """Delete the results that this run replaces. Call it once every node has started."""
        self.begun = True
        try:
            with taking_turns(self.out):
                self.folder.clear(*RECORDS if self.folder.overwrite else ())
        except OSError as error:
            return Failure(f"can't replace {error.filename}: {error.strerror}")
        return None

    def conclude(
        self, monitor: RunMonitor, failures: list[Failure], interrupted: bool
    ) -> dict[str, Any]:
        """Write the summary and the other records, and return the summary.

        A run that was refused before it began writes nothing, and leaves the disk as it was.
        """
        monitor.own.final = True
        cause = min(failures, key=lambda failure: failure.symptom, default=None)
        if cause and cause.bad_input and not self.begun:
            self.folder.withdraw()
            return monitor.summary("failed", cause)
        if not self.begun:
            self.begin()
        status = "failed" if cause else "interrupted" if interrupted else "ok"
        try:
            summary = monitor.summary(status, cause)
            with taking_turns(self.out):
                self._write(SUMMARY, json.dumps(summary, indent=2))
                self._write(TIMELINE, json.dumps(monitor.timeline()))
                if self.trace:
                    self._write_trace(monitor.began_ns)
        except (OSError, InputError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            problem = f"can't write the run's records to {self.out}: {reason}"
            cause = cause or Failure("")
            cause.message = "; and ".join(filter(None, (cause.message, problem)))
            summary = monitor.summary("failed", cause)
        finally:
            self.folder.close()
        return summary

    def _write(self, name: str, text: str) -> None:
        with self.folder.writing(name) as draft:
            draft.write_text(text + "\n")

    def _write_trace(self, zero_ns: int) -> None:
        write_trace(self.plan, self.folder.scratch, zero_ns)
        # A trace is of one host, so in a shared folder a later host's must not replace it.
        host = self.network.host if self.network and (self.out / TRACE).exists() else None
        name = f"trace-{host}.json" if host else TRACE
        self.folder.publish(self.folder.scratch / TRACE, self.out / name)
