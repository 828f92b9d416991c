"""Takes the nodes of one process from `start` to `close`, as its launcher commands."""

import contextlib
from collections.abc import AsyncIterable, Callable
from dataclasses import replace
from functools import partial
from time import perf_counter_ns

import numpy as np
import trio

from irispipe import system
from irispipe.launch import messages
from irispipe.launch.messages import Message, WorkerConfig
from irispipe.launch.previews import preview
from irispipe.launch.process_edges import ProcessEdges
from irispipe.launch.standstill import watch_for_idling
from irispipe.measure.counters import DONE_PPM, CounterTable
from irispipe.packet import NO_TIME
from irispipe.planning.plan import NodePlan
from irispipe.runtime.failure import Failure, failure_of
from irispipe.runtime.lifecycle import close_node, has_fed, make_driver, report_on
from irispipe.runtime.scheduler import NodeTask, ProcessScheduler
from irispipe.runtime.source import SourceDriver
from irispipe.runtime.time_zero import TimeZero
from irispipe.runtime.tuning import Change

SHOW_INTERVAL_S = 0.25


class ProcessRunner:
    def __init__(self, config: WorkerConfig, send: Callable[[Message], None]) -> None:
        self._config, self._send = config, send
        memory = system.map_counters(config.counters, config.layout.size_bytes())
        self._table = CounterTable(config.layout, memory)
        self._scheduler = ProcessScheduler()
        self._edges = ProcessEdges(config, self._table, self._scheduler, self._fail)
        self.memory = self._edges.memory
        self._tasks: dict[str, NodeTask] = {}
        self._scopes = [trio.CancelScope() for _ in config.nodes]
        self._ended = {node.name: trio.Event() for node in config.nodes}
        self._unstarted = self._unclosed = len(config.nodes)
        self._connected, self._go = trio.Event(), trio.Event()

    async def serve(self, commands: AsyncIterable[Message]) -> None:
        try:
            async with trio.open_nursery() as nursery:
                self._scheduler.nursery = nursery
                self._edges.build(nursery)
                for plan, scope in zip(self._config.nodes, self._scopes, strict=True):
                    nursery.start_soon(self._run_node, self._add(plan), scope, name=plan.name)
                nursery.start_soon(self._show_activity)
                self._send(messages.Listening(self._edges.addresses))
                async for command in commands:
                    if isinstance(command, messages.Exit):
                        break
                    self._obey(command, nursery)
                nursery.cancel_scope.cancel()
        except Exception as error:
            self._fail(failure_of(error, [node.name for node in self._config.nodes]))
            self._send(messages.Done())
        finally:
            for task in self._scheduler.tasks:
                task.close()
            self._edges.close()

    def _obey(self, command: Message, nursery: trio.Nursery) -> None:
        match command:
            case messages.Connect(addresses):
                nursery.start_soon(self._connect, addresses)
            case messages.Go():
                self._go.set()
                nursery.start_soon(watch_for_idling, self._scheduler.tasks, self._fail)
            case messages.Stop():
                for task in self._scheduler.tasks:
                    task.stop()
            case messages.Begin(name, t_ns, due_ns):
                self._begin(self._tasks[name], TimeZero(t_ns, due_ns))
            case messages.Tune():
                self._tune(command)
            case messages.Abort():
                for scope in self._scopes:
                    scope.cancel()

    def _begin(self, task: NodeTask, zero: TimeZero) -> None:
        assert isinstance(task.driver, SourceDriver)
        with self._scheduler.lock:
            task.driver.time_zero = zero
            task.wake()

    def _tune(self, command: messages.Tune) -> None:
        def report(t_ns: int | None) -> None:
            self._send_from_any_thread(messages.Tuned(command.number, t_ns))

        task = self._tasks[command.node]
        task.driver.tuner.pending.append(Change(command.setting, command.value, report))
        if task.finished:
            task.driver.tuner.pass_over_pending()

    async def _connect(self, addresses: dict[int, str]) -> None:
        await self._edges.connect(addresses)
        self._connected.set()

    def _fail(self, failure: Failure) -> None:
        self._send_from_any_thread(messages.Failed(failure))

    def _send_from_any_thread(self, message: Message) -> None:
        self._scheduler.on_loop(partial(self._send, message))

    def _add(self, plan: NodePlan) -> NodeTask:
        edges, setup = self._edges, self._config.setup
        driver = make_driver(plan, edges.inlets, edges.outlets, self._table, setup, perf_counter_ns)
        driver.node.context.empty = edges.memory.empty if edges.memory.lends else np.empty
        shares_zero = plan.name in self._config.paced_together and not setup.restart_count
        if shares_zero and isinstance(driver, SourceDriver):
            driver.tell_first_time = lambda t_ns: self._send_from_any_thread(
                messages.FirstTime(plan.name, t_ns, perf_counter_ns())
            )
        task = self._scheduler.add(driver, edges.incoming[plan.name], edges.outgoing[plan.name])
        self._tasks[plan.name] = task
        return task

    @trio.lowlevel.enable_ki_protection
    async def _run_node(self, task: NodeTask, scope: trio.CancelScope) -> None:
        driver, name = task.driver, task.driver.plan.name
        restart_count = self._config.setup.restart_count
        started, failed, waited_ns, starved_s = False, False, None, None

        def close() -> None:
            nonlocal starved_s
            if waited_ns is not None:
                starved_s = ((system.cpu_wait_ns() or waited_ns) - waited_ns) / 1e9
            close_node(driver, failed)

        try:
            with scope:
                await self._connected.wait()
                # A source that is told to stop while it restarts has only its stream to end.
                if not (restart_count and driver.stopping):
                    started = True
                    await task.call(driver.node.start)
                self._unstarted -= 1
                if not self._unstarted:
                    self._send(messages.Ready())
                await self._go.wait()
                waited_ns = await task.call(system.cpu_wait_ns)
                if restart_count:
                    driver.send_mark(NO_TIME, None, gap=True, restart_count=restart_count)
                try:
                    await task.drive()
                finally:
                    self._ended[name].set()
                if driver.inlets:  # A source should let go of its device at once.
                    await self._wait_for_last_packets(driver.plan)
        except (trio.Cancelled, GeneratorExit):
            raise
        except BaseException as error:
            failed = True
            self._fail(replace(failure_of(error, [name]), drains=has_fed(driver)))
        try:
            if started:
                await task.call(close)
        except (trio.Cancelled, GeneratorExit):
            raise
        except BaseException as error:
            self._fail(failure_of(error, [name]))
        driver.tuner.pass_over_pending()
        self._send(messages.NodeReport(name, report_on(driver, starved_s), restart_count))
        self._unclosed -= 1
        if not self._unclosed:
            self._send(messages.Done())

    async def _wait_for_last_packets(self, closing: NodePlan) -> None:
        """A slow `close`, as when it draws plots, must not add to the other nodes' latency.

        So it waits for them to end, except for those with a further source, which may go on.
        """
        for node in self._config.nodes:
            if set(node.sources) <= set(closing.sources):
                await self._ended[node.name].wait()

    async def _show_activity(self) -> None:
        """Keep the progress bar and the live page's previews up to date."""
        while True:
            await trio.sleep(SHOW_INTERVAL_S)
            for driver in (task.driver for task in self._scheduler.tasks):
                if not driver.inlets and (share := driver.node.share_done or 0) > 0:
                    driver.counters[DONE_PPM] = round(min(share, 1) * 1e6)
                latest = driver.outputs.latest or {}
                for port in list(latest):
                    with contextlib.suppress(Exception):  # Watching must never fail a run.
                        shown = await trio.to_thread.run_sync(preview, latest.pop(port))
                        self._send(messages.Preview(f"{driver.plan.name}.{port}", shown))
