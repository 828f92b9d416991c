"""`irispipe report`."""

from pathlib import Path

import click


@click.command()
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The page.  [default: DIR/report.html, or comparison.html for several runs]",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier report of that name.")
def report(folders: tuple[Path, ...], out: Path | None, overwrite: bool) -> None:
    """Write a page about a run, or one that compares several."""
    from irispipe.report.build import write_report

    click.echo(write_report(*folders, out=out, overwrite=overwrite))
