import csv
import shlex
from pathlib import Path

from click.testing import CliRunner

from irispipe.cli.main import main

ROOT = Path(__file__).parents[2]


def sweep(words, status=0):
    result = CliRunner().invoke(main, ["sweep", *shlex.split(words)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr


def table(file="out/sweep.csv"):
    with Path(file).open(newline="") as lines:
        return list(csv.DictReader(lines))
