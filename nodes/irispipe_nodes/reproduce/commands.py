"""The `irispipe reproduce` commands."""

import click

from irispipe_nodes.reproduce.iris import iris
from irispipe_nodes.reproduce.ivm import ivm


@click.group()
def reproduce() -> None:
    """Remake a paper's figures and tables, with its values beside ours."""


reproduce.add_command(iris)
reproduce.add_command(ivm)
