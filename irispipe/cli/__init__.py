"""The command line. These names are for commands that other packages add."""

from irispipe.cli.running import RunOptions, run_graph, run_options

__all__ = ["RunOptions", "run_graph", "run_options"]
