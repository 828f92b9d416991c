"""The folder of a `reproduce` command, and the report in it."""

from collections.abc import Callable
from pathlib import Path

import click

from irispipe.cli import prepare_folder

REPORT = "report.md"


def folder_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments `out` and `overwrite`."""
    out = click.option(
        "--out",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="Folder for the results.  [default: a fresh one under runs/]",
    )
    overwrite = click.option(
        "--overwrite", is_flag=True, help="Replace earlier results in that folder."
    )
    return out(overwrite(command))


def check_folder(out: Path | None, overwrite: bool) -> None:
    """Refuse a folder that is in use, before any long work."""
    from irispipe import InputError

    if out and out.is_dir() and any(out.iterdir()) and not overwrite:
        raise InputError(f"{out} is not empty. Choose another folder, or --overwrite.")


def open_folder(out: Path | None, paper: str, overwrite: bool) -> Path:
    folder = prepare_folder(out, f"reproduce-{paper}", overwrite)
    (folder / REPORT).unlink(missing_ok=True)
    return folder


def publish(folder: Path, paragraphs: list[str]) -> None:
    """Write the report, and print it without its pictures."""
    (folder / REPORT).write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    click.echo("\n\n".join(text for text in paragraphs if not text.startswith("![")))
    click.echo(f"\nThe report is {folder / REPORT}", err=True)
