"""One process's share of a run: takes its nodes from start to close, as the launcher commands.

It says `bound`, `ready` and `done`, and is answered `connect`, `go` and `exit`. It may be told to
`stop` its sources or to `abort` at any time.
"""

import contextlib
from collections.abc import AsyncIterable, Callable
from dataclasses import replace
from functools import partial
from time import perf_counter_ns

import trio

from irispipe import system
from irispipe.launch.ends import Ends
from irispipe.launch.orders import Message, Orders
from irispipe.launch.previews import preview
from irispipe.launch.standstill import CHECK_INTERVAL_S
from irispipe.measure.board import DONE_PPM, Board
from irispipe.packet import NO_TIME
from irispipe.planning.plan import NodePlan
from irispipe.runtime.failure import Failure, failure_of, name_nodes
from irispipe.runtime.lifecycle import close_node, has_fed, make_driver, report_on
from irispipe.runtime.tasks import Crew, NodeTask

PROGRESS_INTERVAL_S = 0.25
STOP_S = 5
DOES_NOT_STOP = (
    f"was told to stop, but generate() has not yielded for {STOP_S} s. While it waits for data, "
    "it must yield None every 50 ms or so."
)


class Share:
    def __init__(self, orders: Orders, say: Callable[[Message], None]) -> None:
        self._orders, self._say = orders, say
        memory = system.map_counters(orders.counters, orders.layout.size_bytes())
        self._board = Board(orders.layout, memory)
        self._ends = Ends(orders, self._board, self._fail)
        self._crew = Crew()
        self._tasks = self._crew.tasks
        self._scopes = [trio.CancelScope() for _ in orders.nodes]
        self._unstarted = self._unclosed = len(orders.nodes)
        self._connected, self._go = trio.Event(), trio.Event()

    async def serve(self, commands: AsyncIterable[Message]) -> None:
        try:
            async with trio.open_nursery() as nursery:
                self._ends.build(nursery, self._crew.relay)
                for plan, scope in zip(self._orders.nodes, self._scopes, strict=True):
                    self._tasks.append(self._prepare(plan))
                    nursery.start_soon(self._live, self._tasks[-1], scope, name=plan.name)
                nursery.start_soon(self._show_progress)
                nursery.start_soon(self._show_previews)
                nursery.start_soon(self._watch_for_waits)
                self._say({"kind": "bound", "addresses": self._ends.addresses})
                async for command in commands:
                    if command["kind"] == "exit":
                        break
                    self._obey(command, nursery)
                nursery.cancel_scope.cancel()
        except Exception as error:
            self._fail(failure_of(error, [node.name for node in self._orders.nodes]))
            self._say({"kind": "done"})
        finally:
            for task in self._tasks:
                if task.thread:
                    task.thread.close()
            self._ends.close()

    def _obey(self, command: Message, nursery: trio.Nursery) -> None:
        match command["kind"]:
            case "connect":
                nursery.start_soon(self._connect, command["addresses"])
            case "go":
                self._go.set()
            case "stop":
                for task in self._tasks:
                    task.stop()
            case "abort":
                for scope in self._scopes:
                    scope.cancel()

    async def _connect(self, addresses: dict[int, str]) -> None:
        await self._ends.connect(addresses)
        self._connected.set()

    def _fail(self, failure: Failure) -> None:
        self._say({"kind": "failed", "failure": vars(failure)})

    def _prepare(self, plan: NodePlan) -> NodeTask:
        ends, setup = self._ends, self._orders.setup
        driver = make_driver(plan, ends.inlets, ends.outlets, self._board, setup, perf_counter_ns)
        return NodeTask(driver, ends, self._crew)

    @trio.lowlevel.enable_ki_protection
    async def _live(self, task: NodeTask, scope: trio.CancelScope) -> None:
        driver, node = task.driver, task.driver.node
        started, sound, waited_ns = False, True, None
        about: Message = {}

        def close(sound: bool) -> None:
            if waited_ns is not None:
                about["starved_s"] = ((system.cpu_wait_ns() or waited_ns) - waited_ns) / 1e9
            close_node(driver, sound)

        try:
            with scope:
                await self._connected.wait()
                # A source that is told to stop while it restarts has only its stream to end.
                if not (self._orders.setup.life and driver.stopping):
                    started = True
                    await task.call(node.start)
                self._unstarted -= 1
                if not self._unstarted:
                    self._say({"kind": "ready"})
                await self._go.wait()
                waited_ns = await task.call(system.cpu_wait_ns)
                if life := self._orders.setup.life:
                    driver.send_mark(NO_TIME, None, gap=True, life=life)
                await task.drive()
        except (trio.Cancelled, GeneratorExit):
            raise
        except BaseException as error:
            sound = False
            self._fail(replace(failure_of(error, [node.context.name]), drains=has_fed(driver)))
        try:
            if started:
                await task.call(partial(close, sound))
        except (trio.Cancelled, GeneratorExit):
            raise
        except BaseException as error:
            self._fail(failure_of(error, [node.context.name]))
        report = report_on(driver) | about
        self._say({"kind": "report", "node": node.context.name, "report": report})
        self._unclosed -= 1
        if not self._unclosed:
            self._say({"kind": "done"})

    async def _watch_for_waits(self) -> None:
        await self._go.wait()
        while True:
            await trio.sleep(CHECK_INTERVAL_S)
            for task in self._tasks:
                task.count_idle_check()
                is_source = task.thread and not task.driver.inlets
                if is_source and task.checks_in_step == STOP_S / CHECK_INTERVAL_S:
                    names = [task.driver.node.context.name]
                    self._fail(Failure(f"{name_nodes(names)} {DOES_NOT_STOP}", names))

    async def _show_progress(self) -> None:
        sources = [task.driver for task in self._tasks if not task.driver.inlets]
        while sources:
            await trio.sleep(PROGRESS_INTERVAL_S)
            for driver in sources:
                if (share := driver.node.share_done) is not None and share > 0:
                    driver.counters[DONE_PPM] = round(min(share, 1) * 1e6)

    async def _show_previews(self) -> None:
        while self._orders.setup.previews:
            await trio.sleep(PROGRESS_INTERVAL_S)
            for task in self._tasks:
                latest = task.driver.outputs.latest or {}
                for port in list(latest):
                    name = f"{task.driver.node.context.name}.{port}"
                    with contextlib.suppress(Exception):  # Watching must never fail a run.
                        shown = await trio.to_thread.run_sync(preview, latest.pop(port))
                        self._say({"kind": "preview", "name": name, "preview": shown})
