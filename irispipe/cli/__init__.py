"""The command line. These names are for commands that other packages add."""

from irispipe.cli.running import RunOptions, run_graph, run_options
from irispipe.files import prepare_folder

__all__ = ["RunOptions", "prepare_folder", "run_graph", "run_options"]
