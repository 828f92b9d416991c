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
from irispipe.sweep.point import Outcome, Setup, run_point
from irispipe.sweep.space import Point

Outcomes = Generator[tuple[Point, Outcome], None, None]
Runner = Callable[[list[Point]], Outcomes]
"""Runs points, and yields each as it ends."""
CONNECT_TIMEOUT_S = 10


@contextmanager
def open_runner(
    setup: Setup, root: Path, jobs: int | None, scheduler: str | None
) -> Iterator[Runner]:
    """`root` holds the points' folders. Leaving stops whatever still runs."""
    with ExitStack() as stack:
        if scheduler is not None:
            executor = stack.enter_context(_dask_executor(scheduler))
            yield lambda points: _run_on_cluster(executor, setup, root, points)
        elif setup.clock == "real":
            yield lambda points: ((p, run_point(setup, p, root / p.name)) for p in points)
        else:
            pool = Pool(setup, root, jobs or usable_cores())
            stack.callback(pool.stop)
            yield pool.run


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent. It is caught, since a node's programs would inherit SIG_IGN."""
    signal.signal(signal.SIGINT, lambda *_: None)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
    system.die_with_parent()


class Pool:
    """A process pool that outlives a point which kills its process."""

    def __init__(self, setup: Setup, root: Path, jobs: int) -> None:
        self._setup, self._root, self._jobs = setup, root, jobs
        self._others = set(multiprocessing.active_children())
        self._executor: futures.Executor | None = None

    def run(self, points: list[Point]) -> Outcomes:
        waiting = iter(points)
        while suspects := (yield from self._run_until_broken(waiting, self._jobs)):
            # One death fails all that is in the pool, so each is tried again alone.
            for point in suspects:
                if len(suspects) == 1 or (yield from self._run_until_broken(iter([point]), 1)):
                    yield point, Outcome("its process died, by a crash or for lack of memory")

    def _run_until_broken(
        self, waiting: Iterator[Point], jobs: int
    ) -> Generator[tuple[Point, Outcome], None, list[Point]]:
        """Return the points that were running when a process died, if one did."""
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
                self._jobs, multiprocessing.get_context("spawn"), _follow_parent
            )
        try:
            with holding_back_stop_signals():
                return self._executor.submit(run_point, self._setup, point, self._root / point.name)
        except BrokenProcessPool:
            self.stop()
            return self._submit(point)

    def stop(self) -> None:
        if self._executor:
            for worker in set(multiprocessing.active_children()) - self._others:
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
    executor: futures.Executor, setup: Setup, root: Path, points: list[Point]
) -> Outcomes:
    running = {executor.submit(run_point, setup, p, root / p.name): p for p in points}
    for future in futures.as_completed(running):
        try:
            outcome = future.result()
        except Exception as error:  # Its worker died, or the scheduler did.
            outcome = Outcome(f"Dask: {type(error).__name__}: {error}")
        yield running[future], outcome
