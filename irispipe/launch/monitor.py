"""A run as it can be seen from its launcher, while it goes and when it is over."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import trio

from irispipe.launch.reports import Report, join_reports
from irispipe.measure.counters import DONE_PPM, CounterTable
from irispipe.measure.host_figures import HostFigures
from irispipe.measure.machine import Usage
from irispipe.measure.summary import summarise
from irispipe.measure.timeline import Timeline
from irispipe.planning.plan import Plan
from irispipe.runtime.failure import Failure
from irispipe.runtime.lifecycle import LONGEST_SETTING, describe_defaults, describe_settings, plain

ERROR_KEYS = ("message", "nodes", "traceback", "bad_input", "host")
_UNHEARD_REPLICA: dict[str, Any] = {"pid": None, "busy_s": 0.0, "packets": None, "results": {}}


class RunMonitor:
    def __init__(
        self,
        plan: Plan,
        table: CounterTable,
        clock: Callable[[], int],
        interval_ns: int,
        host: str | None = None,
        duration_s: float | None = None,
        keeps_timeline: bool = True,
    ) -> None:
        self.plan = plan
        self.began = trio.Event()
        self.previews: dict[str, dict[str, Any]] = {}
        """By "node.port", if the job asked for them: its `pixels`, or its last `values`."""
        self.hosts = {name: HostFigures() for name in plan.hosts or [host]}
        self.own = self.hosts[host]
        for node in plan.nodes.values():
            if node.host == host:
                self.own.nodes[node.name] = {
                    "restarts": [],
                    "down_s": 0.0,
                    "changes": [],
                    "settings": describe_settings(node),
                    "defaults": describe_defaults(node),
                    "replicas": [dict(_UNHEARD_REPLICA) for _ in node.replica_names],
                }
        self.rows = Timeline(plan, len(table.path_times), interval_ns)
        self._keeps_timeline = keeps_timeline
        self.began_ns = 0
        self._table, self._clock, self._host, self._duration_s = table, clock, host, duration_s
        self._usage: dict[str, Usage] = {}
        self._down_since_ns: dict[str, int] = {}
        self._reports: defaultdict[str, dict[int, Report]] = defaultdict(dict)
        self._replicas = {
            name: (node, number)
            for node in plan.nodes.values()
            for number, name in enumerate(node.replica_names)
        }

    def row_of(self, name: str) -> dict[str, Any]:
        """Return what the summary says of a node or a replica on this host."""
        if name not in self._replicas:
            return self.own.nodes[name]
        node, number = self._replicas[name]
        row: dict[str, Any] = self.own.nodes[node.name]["replicas"][number]
        return row

    def take_report(self, name: str, report: Report, restart_count: int = 0) -> None:
        node, part = self._replicas.get(name) or (self.plan.nodes[name], restart_count)
        if name in self._replicas:
            self.row_of(name).update(packets=report["packets"], results=report["results"])
        elif node.replicas > 1:  # Its dispatcher has only warnings to give.
            part, report = node.replicas, report | {"starved_s": None}
        self._reports[node.name][part] = report
        self.own.nodes[node.name].update(join_reports(node, self._reports[node.name]))

    def note_outage(self, name: str, begins: bool) -> None:
        """Learn that a source has failed and will be restarted, or that it is ready again."""
        if begins:
            self._down_since_ns.setdefault(name, self._clock())
        elif name in self._down_since_ns:
            self.own.nodes[name]["down_s"] += (self._clock() - self._down_since_ns.pop(name)) / 1e9

    def note_change(self, name: str, setting: str, value: Any) -> Callable[[int | None], None]:
        """List a change of a setting, and return a function that takes its stream time."""
        change = {"setting": setting, "value": plain(value, LONGEST_SETTING), "t_us": None}
        self.own.nodes[name]["changes"].append(change)
        return lambda t_ns: change.update(t_us=t_ns and t_ns / 1000)

    def begin(self) -> None:
        self.began_ns = self._clock()
        self.began.set()

    def sample(self, processes: Iterable[tuple[str, int]] = (), idle: bool = False) -> None:
        """Add a row to the timeline, with the usage of these processes, by name and pid."""
        for name, pid in processes:
            usage = self._usage.setdefault(name, Usage(self._host))
            usage.sample(pid)
            self.own.processes[name] = usage.figures
        if not self._keeps_timeline:
            return
        everyone = {name: it for host in self.hosts.values() for name, it in host.processes.items()}
        now_ns = self._clock()
        self.rows.sample(self.whole_table(), now_ns - self.began_ns, now_ns, everyone, idle)

    def whole_table(self) -> CounterTable:
        """Return the counters of all hosts, those of the others as last heard."""
        if len(self.hosts) == 1:
            return self._table
        self.own.read(self._table)
        table = CounterTable(self._table.layout)
        for host, offset in zip(self.hosts.values(), self._table.clock_offsets, strict=True):
            host.add_to(table, offset[0])
        return table

    def share_done(self) -> float | None:
        """Return how much of the run is behind it, from 0 to 1, if that is known."""
        plan, nodes = self.plan, self.whole_table().nodes
        sources = [node for node in plan.nodes.values() if not plan.edges_into(node.name)]
        share = min(nodes[node.index][DONE_PPM] for node in sources) / 1e6
        if self._duration_s and self.began.is_set():
            share = max(share, min((self._clock() - self.began_ns) / 1e9 / self._duration_s, 1))
        return share or None

    def summary(self, status: str = "running", cause: Failure | None = None) -> dict[str, Any]:
        error = {key: getattr(cause, key) for key in ERROR_KEYS} if cause else None
        if cause and error:
            owners = (self._replicas[n][0].name if n in self._replicas else n for n in cause.nodes)
            error["nodes"] = list(dict.fromkeys(owners))
        now_ns = self._clock() if status == "running" else None
        return summarise(self.plan, self.whole_table(), self.hosts, status, error, now_ns)

    def timeline(self) -> dict[str, Any]:
        return self.rows.describe()
