"""Runs commands, and holds a refusal to its promise that the disk stays as it was."""

import shlex
from pathlib import Path

from click.testing import CliRunner

from irispipe import Node, Payload
from irispipe.cli.main import main
from tests.kit import write_deployment

SOURCE = {"type": "load.source", "count": 3}


class Writer(Node):
    """Declares nothing, so that its result is checked only as it starts."""

    inputs = {"in": Payload}
    path: str = "notes.txt"

    def start(self):
        self.create(self.path).write_text("ours")

    def on_packet(self, packet):
        pass


def writer(**keys):
    return {"type": f"{__file__}:Writer", "input": "source", **keys}


def rows(**keys):
    return {"type": "sink.csv", "input": "source", **keys}


def deploy(**nodes):
    return write_deployment({"source": SOURCE} | (nodes or {"rows": rows()}))


def snapshot():
    paths = (it for it in Path().rglob("*") if "__pycache__" not in it.parts)
    return {it: it.read_bytes() if it.is_file() else None for it in paths}


def irispipe(words, status=0):
    result = CliRunner().invoke(main, shlex.split(words), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def refused(words):
    before = snapshot()
    message = irispipe(words, status=2)
    assert snapshot() == before
    return message


def always_refused(words, cause):
    for option in ("", " --overwrite"):
        message = refused(words + option)
        assert cause in message
        assert "overwrite" not in message.replace(str(Path.cwd()), "")
