"""`irispipe reproduce ivm`."""

from pathlib import Path

import click

from irispipe_nodes.ivm.commands import (
    FILE,
    calibration_option,
    camera_option,
    field_of_view_option,
    truth_option,
)
from irispipe_nodes.reproduce.folder import check_folder, folder_options, publish

PARTS = {
    "figure": ["figure3.png", "rotation.png"],
    "table": ["table1.csv"],
    "hardware": ["precision.csv", "noise.csv", "arbiter.csv", "hardware.png"],
}
"""The files that each part writes."""


@click.command()
@click.argument("recording", required=False, type=FILE)
@calibration_option
@camera_option
@field_of_view_option
@truth_option
@click.option(
    "--at",
    "at_s",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Figure 3's time since the first event.  [default: a trusted window late in the clip]",
)
@folder_options
@click.option("--seeds", default=5, type=click.IntRange(min=1), show_default=True, help="Scenes.")
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="Make just this part.")
def ivm(
    recording: Path | None,
    calibration: Path | None,
    camera: str | None,
    field_of_view: float | None,
    truth: Path | None,
    at_s: float | None,
    out: Path | None,
    overwrite: bool,
    seeds: int,
    only: tuple[str, ...],
) -> None:
    """Remake Figure 3 and Table I of the IVM paper, and measure what a real chip would cost.

    RECORDING is of a camera that turns. Without one, Figure 3 is of the simulator at 128×128.
    The report goes to the terminal and to report.md, beside its plots and CSV files.
    """
    from irispipe_nodes.reproduce import ivm_figure, ivm_hardware

    if not recording and (calibration or camera or truth or field_of_view is not None):
        raise click.UsageError("A calibration or a truth needs its RECORDING.")
    if calibration and field_of_view is not None:
        raise click.UsageError("Give --calibration or --field-of-view, not both.")
    if truth and not calibration and field_of_view is None:
        raise click.UsageError("--truth needs --calibration or --field-of-view.")
    folder = check_folder(out, "ivm", overwrite, PARTS, only, [recording, calibration, truth])
    parts, paragraphs = only or PARTS, ["# Interacting visual maps on a cellular processor array"]
    if "figure" in parts:
        click.echo("Working on Figure 3…", err=True)
        if recording:
            clip = ivm_figure.recorded(recording, calibration, camera, field_of_view, truth)
        else:
            clip = ivm_figure.simulated()
        figure = ivm_figure.FigureThree(clip, at_s)
    with folder:
        if "figure" in parts:
            paragraphs += figure.save(folder.scratch)
        if "table" in parts:
            paragraphs += ivm_hardware.table(folder.scratch)
        if "hardware" in parts:
            click.echo("Working on precision, noise and the arbiter…", err=True)
            paragraphs += ivm_hardware.sweeps(folder.scratch, seeds)
        publish(folder, paragraphs)
