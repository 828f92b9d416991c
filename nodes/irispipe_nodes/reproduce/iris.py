"""`irispipe reproduce iris`."""

import os
from pathlib import Path

import click

from irispipe.cli import prepare_folder

PARTS = ("sizes", "pixels", "costs", "noise", "bus", "clock")


@click.command()
@click.argument("cifar", required=False, type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the results.  [default: a fresh one under runs/]",
)
@click.option("--overwrite", is_flag=True, help="Replace earlier results in that folder.")
@click.option("--seeds", default=10, type=click.IntRange(min=2), show_default=True, help="Repeats.")
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Make just this part.")
def iris(
    cifar: Path | None, out: Path | None, overwrite: bool, seeds: int, only: tuple[str, ...]
) -> None:
    """Remake Figures 6 to 8 and Tables 5 and 6 of the IRIS paper, and add the bus to them.

    CIFAR is CIFAR-10's folder. By default it is looked for in $IRISPIPE_DATA, or else here.
    The report goes to the terminal and to report.md, beside its plots and CSV files.
    """
    from irispipe import InputError
    from irispipe_nodes.reproduce.iris_report import Report

    if out and out.is_dir() and any(out.iterdir()) and not overwrite:
        raise InputError(f"{out} is not empty. Choose another folder, or --overwrite.")
    report = Report(cifar or Path(os.environ.get("IRISPIPE_DATA", ".")).absolute(), seeds)
    report.out = out = prepare_folder(out, "reproduce-iris", overwrite)
    (out / "report.md").unlink(missing_ok=True)
    paragraphs = list(report.heading())
    for part in (part for part in PARTS if part in (only or PARTS)):
        click.echo(f"Working on {part}…", err=True)
        paragraphs += getattr(report, part)()
    (out / "report.md").write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    click.echo("\n\n".join(text for text in paragraphs if not text.startswith("![")))
    click.echo(f"\nThe report is {out / 'report.md'}", err=True)
