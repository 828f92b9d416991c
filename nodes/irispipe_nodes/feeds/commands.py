"""`irispipe cameras`."""

import click


@click.command()
def cameras() -> None:
    """List the event cameras that are attached."""
    from irispipe_nodes.feeds.camera import attached
    from irispipe_nodes.feeds.drivers import PERMISSIONS

    found, problems = attached()
    for maker, device in found:
        note = f"  # Can't be opened: {device.problem}" if device.problem else ""
        click.echo(f'{device.model}: maker = "{maker}", serial = "{device.serial}"{note}')
    if not found:
        click.echo(f"No camera was found. {PERMISSIONS}")
    for problem in problems:
        click.echo(problem, err=True)
