"""The command line. These names are for commands that other packages add.

They load on first use, so that `program` is in charge of Ctrl-C before click is imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irispipe.cli.running import RunOptions as RunOptions
    from irispipe.cli.running import check_run as check_run
    from irispipe.cli.running import run_graph as run_graph
    from irispipe.cli.running import run_options as run_options
    from irispipe.files.folder import ResultFolder as ResultFolder
    from irispipe.files.rule import Inputs as Inputs
    from irispipe.files.rule import check_output as check_output

_HOMES = {
    "cli.running": ["RunOptions", "check_run", "run_graph", "run_options"],
    "files.folder": ["ResultFolder"],
    "files.rule": ["Inputs", "check_output"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"irispipe.{module}"), name)
        raise AttributeError(f"module 'irispipe.cli' has no attribute {name!r}")
