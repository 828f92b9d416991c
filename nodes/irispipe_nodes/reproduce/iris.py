"""`irispipe reproduce iris`."""

import os
from pathlib import Path

import click

from irispipe_nodes.reproduce.folder import check_folder, folder_options, publish

PARTS = {
    "sizes": ["sizes.csv", "figure6.png", "figure7.png"],
    "pixels": ["pixels.csv", "figure8.png"],
    "costs": [],
    "noise": ["noise.csv"],
    "bus": ["bus.csv", "bus-paper.png", "bus-cells.png"],
    "clock": ["clock.csv"],
}
"""The files that each part writes."""


@click.command()
@click.argument("cifar", required=False, type=click.Path(path_type=Path))
@folder_options
@click.option("--seeds", default=10, type=click.IntRange(min=2), show_default=True, help="Repeats.")
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="Make just this part.")
def iris(
    cifar: Path | None, out: Path | None, overwrite: bool, seeds: int, only: tuple[str, ...]
) -> None:
    """Remake Figures 6 to 8 and Tables 5 and 6 of the IRIS paper, and add the bus to them.

    CIFAR is CIFAR-10's folder. By default it is looked for in $IRISPIPE_DATA, or else here.
    The report goes to the terminal and to report.md, beside its plots and CSV files.
    """
    from irispipe_nodes.reproduce.iris_report import IrisReport

    folder = check_folder(out, "iris", overwrite, PARTS, only)
    report = IrisReport(cifar or Path(os.environ.get("IRISPIPE_DATA", ".")).absolute(), seeds)
    with folder:
        report.out = folder.scratch
        paragraphs = list(report.heading())
        for part in (part for part in PARTS if part in (only or PARTS)):
            click.echo(f"Working on {part}…", err=True)
            paragraphs += getattr(report, part)()
        publish(folder, paragraphs)
