"""The `irispipe reproduce` commands."""

import click

from irispipe_nodes.reproduce.iris import iris


@click.group()
def reproduce() -> None:
    """Remake a paper's figures and tables, with its values beside ours."""


reproduce.add_command(iris)
