"""`irispipe ivm`: a recording's rotation and pictures."""

from pathlib import Path

import click

from irispipe.cli import RunOptions, run_graph, run_options

FILE = click.Path(path_type=Path)


@click.command()
@click.argument("recording", type=FILE)
@click.option(
    "--calibration",
    type=FILE,
    metavar="FILE",
    help="The camera's fx fy cx cy k1 k2 p1 p2 k3. Without it there is no rotation.csv.",
)
@click.option(
    "--pictures-every",
    type=click.IntRange(min=0),
    default=4,
    show_default=True,
    metavar="N",
    help="Save pictures of every N-th 25 ms window, or of none with 0.",
)
@run_options
def ivm(
    recording: Path, calibration: Path | None, pictures_every: int, options: RunOptions
) -> None:
    """Infer a camera's rotation and its view from an event recording.

    Writes rotation.csv, in rad/s for each 25 ms, and pictures of the events, intensity and flow.
    """
    from irispipe import Graph

    if calibration is None and not pictures_every:
        raise click.UsageError(
            "Nothing would be written. Give --calibration, or keep the pictures."
        )
    graph = Graph("ivm")
    graph.add("camera", "dvs.file", path=recording)
    graph.add("binner", "dvs.binner", input="camera", window="25ms")
    graph.add("ivm", "ivm.worker", input="binner", calibration=calibration)
    if calibration is not None:
        graph.add("rotation", "sink.csv", input="ivm.rotation")
    if pictures_every:
        graph.set("ivm.pictures_every", pictures_every)
        graph.add("events", "sink.png", input="binner", every=pictures_every)
        graph.add("intensity", "sink.png", input="ivm.intensity")
        graph.add("flow", "sink.png", input="ivm.flow")
    run_graph(graph, options)
