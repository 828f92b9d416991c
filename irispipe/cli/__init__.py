"""The command line. These names are for commands that other packages add.

They load on first use, so that `program` can handle Ctrl-C before click is imported.
"""

from typing import TYPE_CHECKING

from irispipe import export_lazily

if TYPE_CHECKING:
    from irispipe.cli.running import RunOptions as RunOptions
    from irispipe.cli.running import check_run as check_run
    from irispipe.cli.running import run_graph as run_graph
    from irispipe.cli.running import run_options as run_options
    from irispipe.files.folder import ResultFolder as ResultFolder
    from irispipe.files.rule import Inputs as Inputs
    from irispipe.files.rule import check_output as check_output

export_lazily(
    globals(),
    {
        "irispipe.cli.running": ["RunOptions", "check_run", "run_graph", "run_options"],
        "irispipe.files.folder": ["ResultFolder"],
        "irispipe.files.rule": ["Inputs", "check_output"],
    },
)
