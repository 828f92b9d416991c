"""Why a run ended early."""

import errno
import traceback
from dataclasses import dataclass, field
from types import FrameType

from irispipe.errors import InputError, MergeFailed

HOW_TO_ALLOW_FILES = "Raise it with `ulimit -n`, or with LimitNOFILE in a systemd unit"
_PLUMBING = ("irispipe.runtime.", "irispipe.launch.", "irispipe.edges.flow", "trio.", "outcome.")


@dataclass
class Failure:
    message: str
    nodes: list[str] = field(default_factory=list)
    traceback: str = ""
    bad_input: bool = False
    symptom: bool = False
    """Whether it is the kind that follows from another failure, as a broken link does."""
    host: str | None = None
    drains: bool = False
    """Whether a source raised it, so that what was sent until then can still be handled."""


def failure_of(error: BaseException, nodes: list[str]) -> Failure:
    """Describe an exception, leaving the runtime's own frames off the top of its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, InputError):
        return Failure(f"{name_nodes(nodes)}: {error}", nodes, bad_input=True)
    culprit = name_nodes(nodes)
    if isinstance(error, MergeFailed) and error.__cause__:
        culprit, nodes = f"{error.payload}.merge() on the edge {error.edge}", [error.sender]
        error = error.__cause__
    frames = error.__traceback__
    while frames and frames.tb_next and _is_plumbing(frames.tb_frame):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    return Failure(f"{culprit} raised {type(error).__name__}: {explain(error)}", nodes, trace)


def explain(error: BaseException) -> str:
    """Return an error's message, with the fix if it is the limit on open files."""
    if getattr(error, "errno", None) == errno.EMFILE:
        return f"{error}. That is the system's limit for one process. {HOW_TO_ALLOW_FILES}"
    return str(error)


def _is_plumbing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_PLUMBING)


def name_nodes(nodes: list[str]) -> str:
    return ("node " if len(nodes) == 1 else "nodes ") + ", ".join(map(repr, nodes))
