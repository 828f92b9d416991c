"""The `irispipe data` commands."""

from pathlib import Path

import click

CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
CIFAR_SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
CIFAR_BYTES = 170_052_171


@click.group()
def data() -> None:
    """Download public data sets."""


@data.command()
@click.option(
    "--out",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to put cifar-10-batches-bin.  [default: here]",
)
@click.option("--url", default=CIFAR_URL, show_default=True, help="The archive, or a mirror of it.")
@click.option("--sha256", default=CIFAR_SHA256, help="Its checksum, if a mirror has repacked it.")
def cifar10(out: Path, url: str, sha256: str) -> None:
    """Download CIFAR-10 (170 MB), check it, and print its folder.

    The data set is by Krizhevsky, Nair and Hinton (2009).
    """
    from rich.console import Console
    from rich.progress import Progress

    from irispipe_nodes.datasets.download import fetch_cifar

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("CIFAR-10", total=CIFAR_BYTES)
        folder = fetch_cifar(out, url, sha256, lambda size: bar.advance(task, size))
    click.echo(folder)
