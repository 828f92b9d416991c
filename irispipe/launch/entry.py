"""Runs a job from trio or from ordinary code."""

import queue
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import trio

from irispipe.arrays import guard_ufunc_at
from irispipe.errors import InputError
from irispipe.launch.job import Job
from irispipe.launch.open_files import allow_open_files
from irispipe.launch.signals import answering_signals
from irispipe.launch.simulation import VirtualRun
from irispipe.launch.streams import forgiving_streams
from irispipe.launch.supervisor import Supervisor


async def launch(job: Job) -> dict[str, Any]:
    if job.plan.virtual:
        simulation = VirtualRun(job)
        with _hosting(job, simulation.interrupt):
            on_thread = partial(trio.to_thread.run_sync, simulation.run)
            return await _supervise(on_thread, simulation.abort)
    supervisor, token = Supervisor(job), trio.lowlevel.current_trio_token()
    with _hosting(job, lambda: token.run_sync_soon(supervisor.interrupt)):
        return await _supervise(supervisor.run, supervisor.abort)


@contextmanager
def _hosting(job: Job, interrupt: Callable[[], None]) -> Iterator[None]:
    """Make this process fit to launch a job and to run nodes."""
    with forgiving_streams(), answering_signals(interrupt):
        try:
            allow_open_files(job.plan, job.network.host if job.network else None, job.in_caller)
        except InputError:
            job.folder.withdraw()
            raise
        guard_ufunc_at()
        yield


async def _supervise(
    run_to_end: Callable[[], Awaitable[dict[str, Any]]], abort: Callable[[], None]
) -> dict[str, Any]:
    """If cancelled, stop the run at once, but still close its nodes and write its summary."""
    summary: dict[str, Any] = {}
    over = trio.Event()
    interrupt: KeyboardInterrupt | None = None

    @trio.lowlevel.enable_ki_protection
    async def run() -> None:
        with trio.CancelScope(shield=True):
            summary.update(await run_to_end())
        over.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run)
        try:
            await over.wait()
        except KeyboardInterrupt as error:
            interrupt = error  # Raised outside the nursery, which would wrap it in a group.
        finally:
            abort()
    if interrupt:
        raise interrupt
    return summary


def launch_and_wait(job: Job) -> dict[str, Any]:
    """Run trio on a thread of its own, so that it works under Jupyter's event loop too.

    A first Ctrl-C, SIGTERM or SIGHUP drains the run and a second stops it. A third leaves a hook
    that won't return to itself.
    """
    if job.plan.virtual:
        simulation = VirtualRun(job)
        with _hosting(job, simulation.interrupt):
            return simulation.run()
    supervisor = Supervisor(job)
    token: futures.Future[trio.lowlevel.TrioToken] = futures.Future()
    summary: futures.Future[dict[str, Any]] = futures.Future()
    received = passed_on = 0

    async def announce_and_launch() -> dict[str, Any]:
        token.set_result(trio.lowlevel.current_trio_token())
        return await _supervise(supervisor.run, supervisor.abort)

    def serve() -> None:
        try:
            summary.set_result(trio.run(announce_and_launch))
        except BaseException as error:
            summary.set_exception(error)

    def interrupt() -> None:
        nonlocal received
        received += 1
        if received > 2:
            raise KeyboardInterrupt
        news.put(None)

    thread = threading.Thread(target=serve, name="irispipe", daemon=True)
    news: queue.SimpleQueue[object] = queue.SimpleQueue()  # A signal handler may put to this kind.
    summary.add_done_callback(news.put)
    with _hosting(job, interrupt):
        while not summary.done():
            try:
                if thread.ident is None:
                    thread.start()
                while passed_on < received:
                    passed_on += 1
                    with suppress(trio.RunFinishedError):
                        token.result().run_sync_soon(supervisor.interrupt)
                # With a timeout, since an endless wait can't be interrupted on Windows.
                with suppress(queue.Empty):
                    news.get(timeout=0.25)
            except KeyboardInterrupt:  # The program's own handler may raise it too.
                interrupt()
    if received and summary.result()["status"] == "ok":
        raise KeyboardInterrupt  # It came too late for the run, and is meant for the program too.
    return summary.result()
