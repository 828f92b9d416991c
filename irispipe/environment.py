"""What this installation and this machine offer."""

import importlib
import os
import sys
from typing import Any

from irispipe.errors import InputError


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a library that only some users install, or say how to install the extra with it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {module.partition('.')[0]} library ({error}). "
            f'Run: pip install "irispipe[{extra}]"'
        ) from None


def usable_cores() -> int:
    """Count the cores that this process may use. A batch system may grant only a few."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
