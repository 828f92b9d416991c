"""Where points run: in turn, on a process pool, or on a Dask cluster."""

import itertools
import multiprocessing
import signal
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from pathlib import Path

from irispipe import system
from irispipe.environment import require_extra, usable_cores
from irispipe.errors import InputError
from irispipe.launch.signals import holding_back_stop_signals
from irispipe.sweep.point import Outcome, SharedSettings, run_point
from irispipe.sweep.space import Point

Outcomes = Generator[tuple[Point, Outcome], None, None]
Runner = Callable[[list[Point]], Outcomes]
"""Runs points, and yields each as it ends."""
CONNECT_TIMEOUT_S = 10


@contextmanager
def open_runner(
    shared: SharedSettings, root: Path, jobs: int | None, scheduler: str | None
) -> Iterator[Runner]:
    """Yield a runner that puts the points' folders in `root`. Leaving stops what still runs."""
    with ExitStack() as stack:
        if scheduler is not None:
            executor = stack.enter_context(_dask_executor(scheduler))
            yield lambda points: _run_on_cluster(executor, shared, root, points)
        elif shared.clock == "real":
            yield lambda points: ((p, run_point(shared, p, root / p.name)) for p in points)
        else:
            pool = PointPool(shared, root, jobs or usable_cores())
            stack.callback(pool.stop)
            yield pool.run


def _set_up_pool_process() -> None:
    """Leave Ctrl-C to the parent. Catch it, since programs that nodes start inherit SIG_IGN."""
    signal.signal(signal.SIGINT, lambda *_: None)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    system.die_with_parent()


class PointPool:
    """A process pool that goes on after a point has killed its process."""

    def __init__(self, shared: SharedSettings, root: Path, jobs: int) -> None:
        self._shared, self._root, self._jobs = shared, root, jobs
        self._earlier_children = set(multiprocessing.active_children())
        self._executor: futures.Executor | None = None

    def run(self, points: list[Point]) -> Outcomes:
        waiting = iter(points)
        while suspects := (yield from self._run_until_broken(waiting, self._jobs)):
            # One dead process fails every running point, so each is tried again alone.
            for point in suspects:
                if len(suspects) == 1 or (yield from self._run_until_broken(iter([point]), 1)):
                    yield point, Outcome("its process died, by a crash or for lack of memory")

    def _run_until_broken(
        self, waiting: Iterator[Point], jobs: int
    ) -> Generator[tuple[Point, Outcome], None, list[Point]]:
        """Yield outcomes until a process dies. Then return the points that were running."""
        running: dict[futures.Future[Outcome], Point] = {}
        suspects: list[Point] = []
        while True:
            for point in itertools.islice(waiting, 0 if suspects else jobs - len(running)):
                running[self._submit(point)] = point
            if not running:
                break
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                point = running.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    suspects.append(point)
                else:
                    yield point, future.result()
        if suspects:
            self.stop()
        return suspects

    def _submit(self, point: Point) -> futures.Future[Outcome]:
        with holding_back_stop_signals():  # SIGHUP would kill multiprocessing's resource tracker.
            self._executor = self._executor or futures.ProcessPoolExecutor(
                self._jobs, multiprocessing.get_context("spawn"), _set_up_pool_process
            )
        try:
            with holding_back_stop_signals():
                return self._executor.submit(
                    run_point, self._shared, point, self._root / point.name
                )
        except BrokenProcessPool:
            self.stop()
            return self._submit(point)

    def stop(self) -> None:
        if self._executor:
            for worker in set(multiprocessing.active_children()) - self._earlier_children:
                worker.kill()
            self._executor.shutdown()
            self._executor = None


@contextmanager
def _dask_executor(address: str) -> Iterator[futures.Executor]:
    distributed = require_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r}: {error}. "
            "Give the address that `dask scheduler` prints, such as tcp://head:8786."
        ) from None
    with client:
        if not client.nthreads():
            print(f"Waiting for workers to join {address}.", file=sys.stderr)
        yield client.get_executor(pure=False)


def _run_on_cluster(
    executor: futures.Executor, shared: SharedSettings, root: Path, points: list[Point]
) -> Outcomes:
    running = {executor.submit(run_point, shared, p, root / p.name): p for p in points}
    for future in futures.as_completed(running):
        try:
            outcome = future.result()
        except Exception as error:  # Its worker died, or the scheduler did.
            outcome = Outcome(f"Dask: {type(error).__name__}: {error}")
        yield running[future], outcome
