"""A pipeline as a Python object: built or loaded, checked, and run."""

import tomllib
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from irispipe import registry
from irispipe.builtin.python import Callback, Collect, Feed
from irispipe.errors import InputError, suggest
from irispipe.files import REPORT, SUMMARY, TIMELINE, TRACE
from irispipe.files.folder import ResultFolder
from irispipe.launch.entry import launch, launch_and_wait
from irispipe.launch.hosts import Network
from irispipe.launch.job import Job, check_results
from irispipe.node import Node
from irispipe.packet import Packet
from irispipe.payload import Payload
from irispipe.planning.bounded_toml import parse_toml
from irispipe.planning.deployment import Deployment, read_deployment
from irispipe.planning.placement import examine, examine_here, make_virtual, place
from irispipe.planning.plan import Plan
from irispipe.planning.wiring import wire
from irispipe.result import Interrupted, Result, RunFailed
from irispipe.settings import parse_duration

AnyPath = str | PathLike[str]


class Refused(RunFailed, InputError):
    """A node found bad input as it started. Nothing has run, and nothing was written."""


class Graph:
    """Nodes and their inputs, with the same keys as a deployment file. It can run many times."""

    def __init__(self, name: str = "run") -> None:
        self.deployment = Deployment(name)
        self._collectors: dict[str, str] = {}

    @classmethod
    def load(cls, file: AnyPath) -> Self:
        graph = cls()
        graph.deployment = read_deployment(Path(file))
        return graph

    def add(self, name: str, /, type: str | type[Node], **keys: Any) -> Self:
        """Add a node. `keys` are its settings and its `input`, `process`, `host` and `restart`."""
        if name in self.deployment.nodes:
            raise InputError(f"there is a node named {name!r} already. Change it with set().")
        self.deployment.nodes[name] = {"type": type, **keys}
        return self

    def feed(self, name: str, payloads: Payload | Iterable[Payload], **keys: Any) -> Self:
        """Add a source that sends these payloads, all of one type. It takes `speed` too."""
        listed = [payloads] if isinstance(payloads, Payload) else list(payloads)
        kinds = {type(payload) for payload in listed}
        if len(kinds) != 1 or not isinstance(listed[0], Payload):
            found = ", ".join(sorted(kind.__name__ for kind in kinds)) or "nothing"
            raise InputError(
                f"feed {name!r} needs payloads of one type, and got {found}. "
                "Wrap arrays in one, as Events.from_structured does."
            )
        return self.add(name, Feed, payload=kinds.pop(), payloads=listed, **keys)

    def collect(self, output: str, **keys: Any) -> Self:
        """Keep what `output` ("node" or "node.port") sends, in `Result.outputs[output]`."""
        name = f"collect-{output.replace('.', '-')}"[:64]
        self.add(name, Collect, input=output, into=None, **keys)
        self._collectors[output] = name
        return self

    def callback(self, name: str, function: Callable[[Packet[Any]], object], **keys: Any) -> Self:
        """Add a sink that calls `function` with each packet of its `input`, on its own thread."""
        return self.add(name, Callback, function=function, **keys)

    def set(self, key: str, value: Any) -> Self:
        """Change one key, such as "binner.window" or "ivm.input.capacity"."""
        name, *path = key.split(".")
        nodes = self.deployment.nodes
        if not 0 < len(path) < 3:
            raise InputError(f"expected NODE.KEY, not {key!r}")
        if name not in nodes:
            raise InputError(f"{key}: no node is named {name!r}. {suggest(name, nodes)}")
        if len(path) == 2:
            table = nodes[name].get(path[0], {})
            table = {"from": table} if path[0] == "input" and isinstance(table, str) else table
            if not isinstance(table, dict):
                raise InputError(f"{key}: {name}.{path[0]} is not one table, so set it whole")
            value = table | {path[1]: value}
        nodes[name] = nodes[name] | {path[0]: value}
        self.deployment.overridden.add((name, path[0]))
        return self

    def check(
        self, *, processes: str | None = None, host: str | None = None, in_caller: bool = True
    ) -> Plan:
        """Raise `InputError` for any mistake that can be found without running."""
        return _plan(self.deployment, processes, host, in_caller)

    def prepare(
        self,
        *,
        out: AnyPath | None = None,
        processes: str | None = None,
        duration: str | None = None,
        overwrite: bool = False,
        host: str | None = None,
        clock: str = "real",
        trace: bool = False,
        report: bool = False,
        in_caller: bool = True,
    ) -> Job:
        """Check everything and open the run's folder. With `report`, there must be room for one."""
        if registry.files_loading:
            raise InputError(
                f"{registry.files_loading[-1]} runs a graph when it is imported for its classes. "
                'Put that part under `if __name__ == "__main__":`.'
            )
        duration_s = None if duration is None else parse_duration(duration) / 1e9
        fresh: dict[str, dict[str, Any]] = {
            name: self.deployment.nodes[name] | {"into": []} for name in self._collectors.values()
        }
        deployment = replace(self.deployment, nodes=self.deployment.nodes | fresh)
        if clock not in ("real", "virtual") or (clock == "virtual" and host):
            raise InputError(f'the clock is "real", or "virtual" without a host, not {clock!r}')
        if deployment.hosts and host is None and processes is None and clock == "real":
            raise InputError(
                f"the deployment names hosts. Choose this one with --host ("
                f"{', '.join(deployment.hosts)}), or run all of it here with --processes."
            )
        plan = _plan(deployment, processes, host, in_caller, clock == "virtual")
        network = Network(plan, host) if host is not None else None
        root = None if out is None else Path(out)
        folder = ResultFolder(root, deployment.name, overwrite, plan.input_paths(), host)
        check_results(plan, folder, [SUMMARY, TIMELINE, *[TRACE] * trace, *REPORT * report])
        return Job(plan, folder.open(), duration_s, network, in_caller, trace)

    def run(self, **options: Any) -> Result:
        """Run to the end, or raise `InputError`, `RunFailed` or `Interrupted`.

        The options are `out`, `processes` ("one" or "each"), `duration` ("10s"), `overwrite`,
        `host`, `clock` and `trace`, as on the command line. Nodes that name no process run here.
        """
        job = self.prepare(**options)
        return self._conclude(job, launch_and_wait(job))

    async def run_async(self, **options: Any) -> Result:
        """Like `run`, inside the caller's trio program. Cancelling it stops the run at once."""
        job = self.prepare(**options)
        return self._conclude(job, await launch(job))

    def _conclude(self, job: Job, summary: dict[str, Any]) -> Result:
        nodes = job.plan.nodes
        outputs = {key: nodes[name].settings["into"] for key, name in self._collectors.items()}
        result = Result(summary, outputs, job.out)
        if summary["status"] == "failed":
            raise (RunFailed if job.begun else Refused)(result)
        if summary["status"] == "interrupted":
            raise Interrupted(result)
        return result


def apply_changes(graph: Graph, changes: Iterable[str]) -> None:
    """Apply each NODE.KEY=VALUE. A value is read as TOML if it is valid TOML, and else as text."""
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise InputError(f"--set takes NODE.KEY=VALUE, not {change!r}")
        try:
            value = parse_toml(f"value = {text}", f"--set {key.strip()}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        graph.set(key.strip(), value)


def _plan(
    deployment: Deployment,
    processes: str | None,
    host: str | None,
    in_caller: bool,
    virtual: bool = False,
) -> Plan:
    plan = wire(deployment)
    if virtual:
        make_virtual(plan)
    else:
        place(plan, processes, host, in_caller)
    if host is None:
        for node in plan.nodes.values():
            examine(plan, node)
    else:
        examine_here(plan, host)
    return plan
