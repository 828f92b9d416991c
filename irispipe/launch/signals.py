"""Signals during a run. The launcher alone decides what they mean.

A service manager signals every process of a job, in any order. So a worker never dies of a stop
signal: it only reports it to the launcher. It catches signals rather than ignoring or blocking
them, since the programs that its nodes start would inherit that.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform != "win32":
    STOP_SIGNALS.append(signal.SIGHUP)
ECHO_S = 0.1
"""Signals this close together are one request. `timeout` and a closing terminal each send two."""

_replaced: dict[int, Any] = {}
"""The handler that each signal had before this module took it."""
_listeners: list[Callable[[int], None]] = []
_worker_groups: set[int] = set()
_forking = threading.local()


def interrupt_on_termination() -> None:
    """Have SIGTERM and SIGHUP raise KeyboardInterrupt, unless they are ignored, as under nohup."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


@contextmanager
def answering_signals(interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `interrupt` for each request to stop, and pass Ctrl-Z on to the workers.

    A signal that the program handles or ignores is left to it. Off the main thread all are.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard: dict[int, float] = {}

    def listen(number: int) -> None:
        if all(time.monotonic() - when > ECHO_S for when in heard.values()):
            heard[number] = time.monotonic()
            interrupt()

    _listeners.append(listen)
    try:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                _replaced[number] = signal.signal(number, _tell_listeners)
        if sys.platform != "win32" and signal.getsignal(signal.SIGTSTP) is signal.SIG_DFL:
            _replaced[signal.SIGTSTP] = signal.signal(signal.SIGTSTP, _suspend)
        yield
    finally:
        _listeners.remove(listen)
        was_fatal = _replaced.get(signal.SIGTERM) is signal.SIG_DFL
        if not _listeners:
            _give_back()
            if signal.SIGTERM in heard and was_fatal and _is_in_process_pool():
                signal.raise_signal(signal.SIGTERM)


def _is_in_process_pool() -> bool:
    """A pool ends its processes with SIGTERM, and would wait for ever for one that only raised."""
    import multiprocessing

    return multiprocessing.parent_process() is not None


def _tell_listeners(number: int, _: object) -> None:
    for listen in list(_listeners):
        listen(number)


def _give_back() -> None:
    while _replaced:
        number, handler = _replaced.popitem()
        if signal.getsignal(number) in (_tell_listeners, _suspend):
            signal.signal(number, handler)


def _suspend(number: int, _: object) -> None:
    """Stop the workers and then this process, and continue them when it is continued."""
    groups = list(_worker_groups)
    try:
        # The kernel discards SIGTSTP for a group that has no terminal's shell to continue it.
        _signal_groups(groups, signal.SIGSTOP)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    finally:
        signal.signal(number, _suspend)
        _signal_groups(groups, signal.SIGCONT)


def _signal_groups(groups: list[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


@contextmanager
def suspend_with_us(group: int) -> Iterator[None]:
    """Have Ctrl-Z stop a worker's process group, which the terminal does not reach."""
    _worker_groups.add(group)
    try:
        yield
    finally:
        _worker_groups.discard(group)


@contextmanager
def holding_back_stop_signals() -> Iterator[None]:
    """A process started in here holds them pending, until it has set its handlers."""
    with ExitStack() as undo:
        if sys.platform != "win32":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def survive_stop_signals(report_fd: int | None = None) -> None:
    """Catch them, and write each one's number to `report_fd`, even while Python is held up."""
    if report_fd is not None:
        os.set_inheritable(report_fd, False)
        os.set_blocking(report_fd, False)
        signal.set_wakeup_fd(report_fd, warn_on_full_buffer=False)
    for number in signal.valid_signals():
        if number in STOP_SIGNALS:
            _replaced[number] = signal.signal(number, _do_nothing)
        elif signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, _do_nothing)
    if sys.platform != "win32":
        for number in STOP_SIGNALS:
            signal.siginterrupt(number, False)  # A driver's blocking read goes on.
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _do_nothing(*_: object) -> None:
    """Unlike an ignored signal, a caught one has its usual effect again in a new program."""


def _before_fork() -> None:
    """Hold signals until the child has its usual handlers, or an early `terminate` is lost."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_replaced))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    if _replaced:
        signal.set_wakeup_fd(-1)
    for number in _replaced:
        usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        signal.signal(number, usual)
    for state in (_replaced, _listeners, _worker_groups):
        state.clear()
    _after_fork()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
