"""Finds the commands, and turns their errors into exit statuses."""

import io
import sys
from importlib.metadata import entry_points
from typing import Any

import click

from irispipe.cli.commands import check, keys, nodes, report, run
from irispipe.cli.sweep import sweep
from irispipe.errors import InputError


class CommandGroup(click.Group):
    """Adds the commands that packages register under `irispipe.commands`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group="irispipe.commands").names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            for entry in entry_points(group="irispipe.commands", name=cmd_name):
                self.add_command(entry.load(), cmd_name)
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap a long summary, which click would cut off."""
        found = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        rows = [(n, it.get_short_help_str(200)) for n, it in found.items() if it and not it.hidden]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2)
        except BrokenPipeError:
            raise  # click ends quietly on this.
        except OSError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(
    cls=CommandGroup,
    commands=[run, check, nodes, keys, report, sweep],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="irispipe")
def main() -> None:
    """Run event-vision pipelines, and account for every packet."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has arrows.
