import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from irispipe.cli.main import main
from irispipe_nodes.datasets.download import BATCHES
from irispipe_nodes.datasets.loading import load_dataset


def archive(names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as members:
        for name in names:
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = 3073
            members.addfile(member, io.BytesIO(b"\7" * 3073))
    return packed.getvalue()


WHOLE = archive([*BATCHES, "../../stray"])
FILES = {"/whole": WHOLE, "/cut": WHOLE[:-9], "/partial": archive(BATCHES[1:]), "/page": b"<html>"}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in FILES else 404)
        self.end_headers()
        self.wfile.write(FILES.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(monkeypatch):
    """Runs the command against a server on loopback, and never against its default."""
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def fetch(path, expected):
            url, digest = f"http://127.0.0.1:{server.server_port}{path}", hashlib.sha256(expected)
            options = ["--out", "data", "--url", url, "--sha256", digest.hexdigest()]
            return CliRunner().invoke(main, ["data", "cifar10", *options])

        yield fetch
        server.shutdown()


def test_it_is_fetched_once_and_checked_each_time(fetch):
    folder = Path(fetch("/whole", WHOLE).stdout.strip())
    assert load_dataset(folder, "train").labels.tolist() == [7] * 5
    assert sorted(file.name for file in Path().rglob("*") if file.is_file()) == sorted(BATCHES)
    assert fetch("/absent", WHOLE).exit_code == 0
    (folder / BATCHES[2]).write_bytes(b"cut")
    again = fetch("/whole", WHOLE)
    assert (again.exit_code, BATCHES[2] in again.stderr) == (2, True)


@pytest.mark.parametrize(
    ("path", "expected", "status", "message"),
    [
        ("/cut", "/whole", 1, "SHA-256"),
        ("/absent", "/whole", 1, "404"),
        ("/partial", "/partial", 2, "data_batch_1.bin"),
        ("/page", "/page", 2, "tar archive"),
    ],
)
def test_a_bad_download_leaves_nothing(fetch, path, expected, status, message):
    result = fetch(path, FILES[expected])
    assert (result.exit_code, message in result.stderr) == (status, True)
    assert not [*Path().glob("data"), *Path().glob(".partial*")]
