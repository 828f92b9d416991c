"""The launcher: starts a host's processes, keeps them in step, and ends the run however it goes."""

import itertools
import logging
import math
from dataclasses import replace
from time import perf_counter_ns
from typing import Any

import trio
import zmq

from irispipe.edges.channel import SILENCE_MS, allow_many_sockets
from irispipe.edges.keys import Gate
from irispipe.errors import InputError
from irispipe.launch.hosts import Network, Peer
from irispipe.launch.job import Job
from irispipe.launch.live import Live
from irispipe.launch.members import Member, OwnProcess, Process, Worker
from irispipe.launch.orders import Message, Orders
from irispipe.launch.resources import Resources
from irispipe.launch.standstill import StandstillWatch
from irispipe.measure.account import Account
from irispipe.measure.board import FINISHED
from irispipe.planning.placement import MAIN, examine
from irispipe.runtime.failure import Failure

DRAIN_S = 0.4
"""How long the packets of a source that has raised get to pass, before the run is cut short."""
CLOSE_S = 1.2
"""How long nodes get to close when a run is cut short, before their processes are killed."""
EXIT_S = 2.0
FIRST_TICK_S, TICK_NS = 0.02, 500_000_000
LONGEST_BACK_OFF_S = 30
log = logging.getLogger("irispipe")


class Supervisor:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._host = job.network.host if job.network else None
        self._inbox, self._events = trio.open_memory_channel[tuple[Any, Message]](math.inf)
        self._processes: list[Process] = []
        self._peers: list[Peer] = []
        self._addresses: dict[int, str] = {}
        self._examined = {name: trio.Event() for name in job.plan.nodes}
        self._failures: list[Failure] = []
        self._interrupted = self._launched = False
        self._restarting = self._own_interrupts = 0
        self._stopping, self._aborting = trio.Event(), trio.Event()

    def interrupt(self) -> None:
        """Have the run drain, as Ctrl-C does. The second time, have it stop at once."""
        self._hear(None, {"kind": "interrupt"})

    def abort(self) -> None:
        self._hear(None, {"kind": "abort"})

    def _hear(self, member: Member | None, message: Message) -> None:
        self._inbox.send_nowait((member, message))

    async def run(self) -> dict[str, Any]:
        """Run to the end and return the summary. It must not be cancelled: call `abort`."""
        job = self.job
        self._resources = Resources(job.plan, self._host)
        board = self._resources.board
        self._live = Live(job.plan, board, perf_counter_ns, TICK_NS, self._host, job.duration_s)
        self._context: zmq.Context[Any] = zmq.Context()
        allow_many_sockets(self._context)
        gate = Gate(self._context) if job.network else None
        try:
            async with trio.open_nursery() as self._nursery:
                if gate:
                    self._nursery.start_soon(gate.serve)
                for task in (
                    self._launch,
                    self._tick,
                    self._watch_for_standstill,
                    self._enforce_abort,
                ):
                    self._nursery.start_soon(task)
                for watcher in job.watchers:
                    self._nursery.start_soon(watcher, self._live)
                await self._follow_events()
                with trio.move_on_after(0.3 if self._aborting.is_set() else EXIT_S):
                    for process in self._processes:
                        await process.gone.wait()
                # Closing a socket sooner could take this host's last news with it.
                with trio.move_on_after(0.1 if self._aborting.is_set() else SILENCE_MS / 1000):
                    for peer in self._peers:
                        await peer.satisfied.wait()
                self._nursery.cancel_scope.cancel()
            self._finish_account()
            return job.conclude(self._live, self._failures, self._interrupted)
        finally:
            for peer in self._peers:
                peer.channel.close(linger_ms=300)
            if gate:
                gate.close()
            self._context.term()
            self._resources.close()

    async def _launch(self) -> None:
        job = self.job
        try:
            if job.network:
                await self._meet_hosts(job.network)
        except InputError as error:
            self._fail_here(Failure(str(error), bad_input=True))
        if not self._aborting.is_set() and not self._failures:
            crossings = job.network.crossings() if job.network else {}
            all_orders = self._resources.write_orders(job.setup(), crossings)
            for name, orders in all_orders.items():
                self._start(orders, own=job.in_caller and name == MAIN)
            self._launched = True

    async def _meet_hosts(self, network: Network) -> None:
        """Link up, compare clocks, and examine the nodes that need facts from another host."""
        plan, offsets = self.job.plan, self._resources.board.clock_offsets
        for name, offset in zip(network.names, offsets, strict=True):
            if name != self._host:
                self._peers.append(Peer(self._hear, network, name, self._context, offset))
                self._peers[-1].call()
                self._nursery.start_soon(self._peers[-1].run)
        for peer in self._peers:
            await peer.synchronised.wait()
        for node in plan.nodes.values():
            if node.host != self._host:
                await self._examined[node.name].wait()
                continue
            if not plan.is_local_to(node.name, self._host):
                await trio.to_thread.run_sync(examine, plan, node, abandon_on_cancel=True)
            found = {"facts": node.facts, "paced": node.paced}
            self._tell_peers({"kind": "examined", "node": node.name, **found})

    def _start(self, orders: Orders, own: bool = False) -> Process:
        hear = self._hear
        process = OwnProcess(hear, orders) if own else Worker(hear, orders, self._context)
        self._processes.append(process)
        self._nursery.start_soon(process.run)
        return process

    def _tell_peers(self, message: Message) -> None:
        for peer in self._peers:
            peer.send(message)

    def _own_account(self, final: bool) -> dict[str, Any]:
        account = self._live.own
        for process in self._processes:
            for name in process.names:
                account.nodes[name]["pid"] = process.pid
        account.clock_error_ns = {peer.name: peer.clock_error_ns for peer in self._peers}
        account.final = final
        if self._peers:
            account.read(self._resources.board)
        return vars(account)

    def _sample(self) -> None:
        self._live.sample((it.orders.nodes[0].place, it.pid) for it in self._processes)

    async def _tick(self) -> None:
        """Sample the counters, closely at first so that a short run has a timeline too."""
        live = self._live
        await live.began.wait()
        if self.job.duration_s is not None:
            self._nursery.start_soon(self._stop_after, self.job.duration_s)
        for count in itertools.count():
            await trio.sleep(min(live.rows.interval_ns / 1e9, FIRST_TICK_S * 1.2 ** min(count, 99)))
            if live.own.final:
                return
            self._sample()
            self._tell_peers({"kind": "account", "account": self._own_account(final=False)})

    async def _watch_for_standstill(self) -> None:
        await self._live.began.wait()
        watch = StandstillWatch(self.job.plan)
        while not (self._failures or self._aborting.is_set() or self._live.own.final):
            if failure := watch.check(self._live.whole_board()):
                self._fail_here(failure)
            await trio.sleep(TICK_NS / 1e9)

    async def _stop_after(self, seconds: float) -> None:
        await trio.sleep(seconds)
        self._hear(None, {"kind": "stop"})

    async def _enforce_abort(self) -> None:
        await self._aborting.wait()
        await trio.sleep(CLOSE_S)
        for process in self._processes:
            if "done" not in process.said:
                process.scope.cancel()
                await process.gone.wait()
                self._hear(process, {"kind": "done"})
        await trio.sleep(0.4)
        for peer in self._peers:
            self._hear(peer, {"kind": "done"})

    async def _follow_events(self) -> None:
        async for member, message in self._events:
            if member is None or member in self._processes or member in self._peers:
                self._handle(member, message)
            if self._advance():
                return

    def _handle(self, member: Member | None, message: Message) -> None:
        kind = message["kind"]
        if member:
            member.said.add(kind)
        elif kind in ("stop", "interrupt", "abort"):
            self._tell_peers(message)
        if isinstance(member, Peer) and "account" in message:
            self._live.accounts[member.name] = Account(**message["account"])
        match kind:
            case "bound":
                self._addresses |= message.get("addresses", {})
            case "examined":
                node = self.job.plan.nodes[message["node"]]
                node.facts, node.paced = message["facts"], message["paced"]
                self._examined[node.name].set()
            case "report":
                self._live.own.nodes[message["node"]].update(message["report"])
            case "preview":
                self._live.previews[message["name"]] = message["preview"]
            case "failed":
                failure = Failure(**message["failure"])
                if failure.symptom and self._aborting.is_set():
                    return
                if isinstance(member, Peer):
                    self._end_with(failure)
                elif not (isinstance(member, Worker) and self._try_restart(member, failure)):
                    self._fail_here(failure)
            case "stop":
                self._stopping.set()
            case "interrupt" | "abort":
                # A signal to all hosts comes here twice, once as another host's news.
                self._own_interrupts += member is None
                at_once = kind == "abort" or self._own_interrupts > 1
                if at_once or not self._live.began.is_set():
                    self._aborting.set()
                    if kind == "interrupt":
                        self._tell_peers({"kind": "abort"})
                self._interrupted = True
                self._stopping.set()

    def _fail_here(self, failure: Failure) -> None:
        failure.host = self._host
        self._tell_peers({"kind": "failed", "failure": vars(failure)})
        self._end_with(failure)

    def _end_with(self, failure: Failure) -> None:
        self._failures.append(failure)
        if failure.drains:
            self._nursery.start_soon(self._abort_after, DRAIN_S)
        else:
            self._aborting.set()
        self._hear(None, {"kind": "noted"})

    async def _abort_after(self, seconds: float) -> None:
        await trio.sleep(seconds)
        self._aborting.set()
        self._hear(None, {"kind": "noted"})

    def _advance(self) -> bool:
        """Give every command that has come due, and return whether the run is over."""
        aborting = self._aborting.is_set()
        for process in self._processes:
            if aborting:
                process.tell_once("abort")
            elif self._stopping.is_set():
                process.tell_once("stop")
        if aborting and not self._launched:
            return True
        for said, command in (("bound", "connect"), ("ready", "go"), ("done", "exit")):
            if (aborting and said != "done") or not self._launched:
                continue
            if any(said not in process.said for process in self._processes):
                continue
            if said == "done" and self._restarting:
                continue
            if said == "done":
                self._finish_account()
            for peer in self._peers:
                news = {"account": vars(self._live.own)} if said == "done" else {}
                peer.tell_once(said, **news)
            if all(said in peer.said for peer in self._peers):
                if command == "go" and not self._live.began.is_set():
                    if failure := self.job.begin():
                        self._fail_here(failure)
                        return False
                    self._live.begin()
                    self._sample()
                    self._own_account(final=False)
                for process in self._processes:
                    process.tell_once(command, addresses=self._addresses)
                if command == "exit":
                    self._tell_peers({"kind": "exit"})
                    return True
        return False

    def _finish_account(self) -> None:
        if not self._live.own.final:
            if self._live.began.is_set():
                self._sample()
            self._own_account(final=True)

    def _try_restart(self, worker: Worker, failure: Failure) -> bool:
        node = worker.orders.nodes[0]
        causes = self._live.own.nodes[node.name]["restarts"]
        finished = self._resources.board.nodes[node.index][FINISHED]
        running = self._live.began.is_set() and not self._aborting.is_set()
        if not node.restart or not running or finished or failure.symptom:
            return False
        if len(causes) >= node.restart.limit:
            failure.message += f", after {len(causes)} restarts"
            return False
        wait_s = min(node.restart.back_off / 1e9 * 2 ** min(len(causes), 40), LONGEST_BACK_OFF_S)
        causes.append(failure.message)
        log.warning("Restarting in %.2g s: %s", wait_s, failure.message)
        self._processes.remove(worker)
        self._restarting += 1
        self._nursery.start_soon(self._restart, worker, wait_s)
        return True

    async def _restart(self, worker: Worker, wait_s: float) -> None:
        due = trio.current_time() + wait_s
        await worker.dismiss(CLOSE_S)
        while trio.current_time() < due and not (
            self._stopping.is_set() or self._aborting.is_set()
        ):
            await trio.sleep(min(0.05, wait_s))
        if not self._aborting.is_set():
            setup = replace(worker.orders.setup, life=worker.orders.setup.life + 1)
            self._start(replace(worker.orders, setup=setup))
        self._restarting -= 1
        self._hear(None, {"kind": "noted"})
