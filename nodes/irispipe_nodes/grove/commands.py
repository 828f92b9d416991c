"""The `irispipe grove` commands."""

import json
import re
from pathlib import Path
from typing import Any

import click

from irispipe.cli import Inputs, RunOptions, check_output, run_graph, run_options


def _parse_size(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([1-9]\d{0,3})[xX×]([1-9]\d{0,3})", text)):
        raise click.BadParameter("give a width and height from 1 to 9999, such as 32x32")
    return int(found[1]), int(found[2])


size_option = click.option(
    "--size", metavar="WxH", callback=_parse_size, help="Crop and scale image files to this."
)


@click.group()
def grove() -> None:
    """Train and evaluate classifiers for an intensity-ranking sensor.

    DATA is an .npz of `images` and `labels`, a folder with a folder of images per class, CIFAR-10,
    MNIST, or builtin:shapes.
    """


@grove.command()
@click.argument("data")
@click.option(
    "--out",
    metavar="MODEL",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option(
    "--method",
    metavar="NAME",
    help="cells, the default, is the most accurate; diagonal is the cheapest good one; paper is "
    "the paper's Grove.",
)
@click.option("--classes", metavar="A,B", default="", help="Only these, by name or number.")
@size_option
@click.option("--seed", type=click.IntRange(min=0), help="For every random draw.  [default: 0]")
@click.option("--table-kb", type=float, help="cells: the most for its tables.  [default: 1000]")
@click.option(
    "--margin",
    type=float,
    help="cells: the lead, in nats, that an early verdict needs. More reads more pixels.  "
    "[default: 2 for 50,000 images, more for fewer]",
)
@click.option("--epochs", type=int, help="cells, diagonal: passes over the images.")
@click.option(
    "--flip/--no-flip",
    default=None,
    help="cells, diagonal: whether a mirrored image has the same class.  [default: find out]",
)
@click.option("--tests", type=int, help="diagonal, paper: tests in each fern.  [default: 8]")
@click.option("--ferns", type=int, help="paper: number of ferns.  [default: 40]")
@click.option("--forest", is_flag=True, default=None, help="paper: let tests share pixels.")
@click.option("--sampling", metavar="uniform|brief", help="paper: where the tests lie.")
@click.option("--rule", metavar="vote|bayes", help="paper: how the ferns are combined.")
@click.option("--overwrite", is_flag=True, help="Replace MODEL if it is a model already.")
def train(
    data: str,
    out: Path,
    classes: str,
    size: tuple[int, int] | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Train a model on DATA. Of a source with a training part, it reads that."""
    from irispipe_nodes.datasets.dataset import list_names
    from irispipe_nodes.grove.model import Model, is_model_file
    from irispipe_nodes.iris.sources import load_selection, split_names

    check_output([out], overwrite, Inputs([data]), is_model_file)
    given = {name: value for name, value in options.items() if value is not None}
    model = Model.train(load_selection(data, "train", split_names(classes), size), **given)
    model.save(out)
    header, costs = model.header, model.costs
    click.echo(
        f"Wrote {out}: method {header.method}, from {header.training_images:,} images of "
        f"{header.width}×{header.height} in {len(header.classes)} classes "
        f"({list_names(header.classes)}).\nIt takes {costs.table_bytes:,} bytes of tables, "
        f"{costs.working_bytes:,} of working memory and at most {costs.worst_cycles:,} cycles a "
        "frame."
    )


@grove.command("eval")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data")
@size_option
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@run_options
def evaluate(
    model: Path, data: str, size: tuple[int, int] | None, as_json: bool, options: RunOptions
) -> None:
    """Stream DATA through emitter, arbiter and voter, and score MODEL's verdicts.

    Of a source with a test part, it reads that. Images of classes that MODEL was not trained on
    are left out. The run's folder gets verdicts.csv, with a row per frame.
    """
    from irispipe import Graph
    from irispipe_nodes.grove.method import Costs

    graph = Graph("grove-eval")
    classes = _shared_classes(model, data, size)
    graph.add("emitter", "iris.emitter", data=data, size=size, classes=classes)
    graph.add("arbiter", "aer.arbiter", input="emitter.firings")
    graph.add("voter", "grove.voter", input="arbiter", model=model)
    graph.add("scorer", "grove.scorer", input=["voter", "emitter.labels"])
    graph.add("verdicts", "sink.csv", input="scorer")
    nodes = run_graph(graph, options).summary["nodes"]
    costs = {name: nodes["voter"]["results"][name] for name in Costs._fields}
    figures = nodes["scorer"]["results"] | costs
    if as_json:
        click.echo(json.dumps(figures))
        return
    for name, value in figures.items():
        click.echo(f"{name:<24} {value:.4f}" if isinstance(value, float) else f"{name:<24} {value}")


def _shared_classes(model_path: Path, source: str, size: tuple[int, int] | None) -> list[str]:
    """Return the classes that the data and the model share, and tell the user of the others."""
    from irispipe_nodes.datasets.dataset import list_names
    from irispipe_nodes.datasets.loading import load_dataset
    from irispipe_nodes.grove.model import Model
    from irispipe_nodes.grove.scorer import match_classes

    model, data = Model.load(model_path), load_dataset(source, size=size)
    model.header.check_sensor(*data.size)
    matches = match_classes(model.header.classes, data.classes)
    if unknown := [category for category in data.classes if category.number not in matches]:
        click.echo(f"Left out, as the model doesn't know them: {list_names(unknown)}", err=True)
    if unseen := [known for known in model.header.classes if known.number not in matches.values()]:
        click.echo(f"Untested, as the data has none: {list_names(unseen)}", err=True)
    return [category.names[0] for category in data.classes if category.number in matches]
