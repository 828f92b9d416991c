"""The `irispipe reproduce` commands."""

import click


@click.group()
def reproduce() -> None:
    """Remake a paper's figures and tables, with its values beside ours."""
