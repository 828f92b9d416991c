"""Runs a job in virtual time: every node in the calling thread, on a simulated clock."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from irispipe.edges.flow import DirectLink, Inlet, Outlet
from irispipe.launch.job import Job
from irispipe.launch.monitor import RunMonitor
from irispipe.launch.standstill import describe_standstill
from irispipe.measure.counters import CounterLayout, CounterTable
from irispipe.planning.plan import NodePlan
from irispipe.planning.topology import paced_together
from irispipe.runtime.failure import Failure, failure_of, name_nodes
from irispipe.runtime.lifecycle import close_node, has_fed, make_driver, report_on
from irispipe.runtime.source import SourceDriver
from irispipe.runtime.time_zero import TimeZeros
from irispipe.runtime.tuning import Change
from irispipe.runtime.virtual import EPOCH_NS, VirtualScheduler, VirtualTask
from irispipe.service import Service

FIRST_INTERVAL_NS = 100_000
STUCK_CLOCK_S = 5
_EVENTS_PER_CLOCK_CHECK = 1024
"""So many that one slow hook never passes for a clock that is stuck."""


class VirtualRun:
    def __init__(self, job: Job, tie_break: Callable[[], float] | None = None) -> None:
        self._job, edges = job, job.plan.all_edges()
        self._time_zeros = TimeZeros(paced_together(job.plan))
        self._tasks: dict[str, VirtualTask] = {}
        self.scheduler = VirtualScheduler(tie_break)
        self._table = table = CounterTable(CounterLayout.of(job.plan))
        self._monitor = RunMonitor(job.plan, table, self.scheduler.clock, FIRST_INTERVAL_NS)
        self._outlets = [Outlet(edge, table) for edge in edges]
        self._inlets = [Inlet(edge, table) for edge in edges]
        self._links = list(map(DirectLink, self._outlets, self._inlets))
        self._failures: list[Failure] = []
        self._interrupts = 0
        self._told_to_stop = False
        self._clock_seen = 0, 0.0
        """A virtual time, and the real time at which the clock was first seen there."""

    def interrupt(self) -> None:
        """Drain the first time and stop the second. The third time, leave the running hook."""
        self._interrupts += 1
        if self._interrupts > 2:
            raise KeyboardInterrupt

    def stop(self) -> None:
        """End the sources and have the run drain. Any thread may call it."""
        self._told_to_stop = True

    def abort(self) -> None:
        """Stop at once, as a second Ctrl-C does. Any thread may call it."""
        self._interrupts = max(self._interrupts, 2)

    def tune(self, name: str, setting: str, value: Any) -> None:
        """Change a node's setting. Any thread may call it, once the run has begun."""
        on_made = self._monitor.note_change(name, setting, value)
        self._tasks[name].driver.tuner.pending.append(Change(setting, value, on_made))

    def run(self) -> dict[str, Any]:
        for node in self._job.plan.all_nodes().values():
            if not self._failures and not self._interrupts:
                self._attempt(node.name, partial(self._start, node))
        if not self._failures and not self._interrupts:
            if failure := self._job.begin():
                self._failures.append(failure)
            else:
                self._simulate()
        for task in self.scheduler.tasks:
            driver = task.driver
            task.requests.close()
            driver.publish()
            failed = any(failure.nodes == [task.name] for failure in self._failures)
            self._attempt(task.name, partial(driver.variables.run, close_node, driver, failed))
            driver.tuner.pass_over_pending()
            self._monitor.take_report(task.name, report_on(driver))
        return self._job.conclude(self._monitor, self._failures, self._interrupts > 0)

    def _attempt(self, name: str, action: Callable[[], None]) -> bool:
        """Note any error as a failure of that node, and return whether there was none."""
        try:
            action()
            return True
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._failures.append(failure_of(error, [name]))
            return False

    def _start(self, node: NodePlan) -> None:
        setup, clock = self._job.setup(), self.scheduler.clock
        driver = make_driver(node, self._inlets, self._outlets, self._table, setup, clock)
        incoming = [self._links[end.edge.index] for end in driver.ends if isinstance(end, Inlet)]
        service = node.service if node.replicas == 1 else None  # The replicas do the work.
        self._tasks[node.name] = self.scheduler.add(driver, service or Service(), incoming)
        if isinstance(driver, SourceDriver) and self._time_zeros.is_shared_by(node.name):
            driver.tell_first_time = partial(self._tell_first_time, node.name)
        driver.variables.run(driver.node.start)

    def _tell_first_time(self, source: str, t_ns: int | None) -> None:
        for name, zero in self._time_zeros.tell(source, t_ns, self.scheduler.now_ns).items():
            driver = self._tasks[name].driver
            assert isinstance(driver, SourceDriver)
            driver.time_zero = zero
            self.scheduler.wake(self._tasks[name])

    def _simulate(self) -> None:
        monitor, scheduler, duration_s = self._monitor, self.scheduler, self._job.duration_s
        stop_ns = float("inf") if duration_s is None else EPOCH_NS + round(duration_s * 1e9)
        monitor.begin()
        self._job.on_begin()
        sample_ns, stopped, events = EPOCH_NS, False, itertools.count()
        just_sampled = False
        while self._interrupts < 2 and all(failure.drains for failure in self._failures):
            if not (event := scheduler.next_event()):
                if not self._failures and (waits := scheduler.waits()):
                    self._failures.append(describe_standstill(waits))
                break
            at_ns, task = event
            idle, just_sampled = just_sampled, False
            if self._failures and not task.driver.inlets:  # Only what was sent drains.
                scheduler.cancel(task)
            elif sample_ns < at_ns and (stopped or sample_ns <= stop_ns):
                scheduler.now_ns = sample_ns
                monitor.sample(idle=idle)
                sample_ns += monitor.rows.interval_ns
                just_sampled = True
            elif not stopped and (
                (told := self._interrupts or self._told_to_stop) or at_ns > stop_ns
            ):
                scheduler.now_ns = scheduler.now_ns if told else int(stop_ns)
                scheduler.stop()
                stopped = True
            elif not self._attempt(task.name, scheduler.run_next_event):
                self._failures[-1].drains = has_fed(task.driver)
            elif duration_s is not None and not (stopped or next(events) % _EVENTS_PER_CLOCK_CHECK):
                self._watch_clock()
        monitor.sample()

    def _watch_clock(self) -> None:
        """Fail a run whose `duration` would never come, because nothing in it takes time."""
        now_ns = self.scheduler.now_ns
        if self._clock_seen[0] != now_ns:
            self._clock_seen = now_ns, time.monotonic()
        elif time.monotonic() - self._clock_seen[1] > STUCK_CLOCK_S:
            names = [task.name for task in self.scheduler.tasks if not task.driver.inlets]
            message = (
                f"the virtual clock has stood at {(now_ns - EPOCH_NS) / 1e9:g} s for "
                f"{STUCK_CLOCK_S} s, so the duration can't end the run. Pace {name_nodes(names)}, "
                "give a node a service time, or leave the duration out."
            )
            self._failures.append(Failure(message, names))
