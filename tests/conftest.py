import gc
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from tests.scenes import remembered_scenes  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
DATA = os.environ.get("IRISPIPE_DATA") and Path(os.environ["IRISPIPE_DATA"]).absolute()


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection would walk all the imported modules again.
    gc.set_threshold(100_000)  # At Python's default, collecting takes a tenth of the time.


def _do_without(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings and data sets."""
    if not DATA:
        _do_without("needs the public test data: set IRISPIPE_DATA to its folder")
    return DATA


@pytest.fixture(autouse=True)
def _run_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["one", "each"])
def processes(request):
    """Runs a test with all nodes in one process, and with each in its own."""
    return request.param


@pytest.fixture(scope="session")
def chromium():
    """The path of the browser that pages are tested in."""
    return shutil.which("chromium") or _do_without("needs Debian's chromium on the PATH")


@pytest.fixture
def torch():
    """PyTorch is too large for the `dev` extra, so `.ci/run` installs it."""
    if not find_spec("torch"):
        _do_without("needs PyTorch")


@pytest.fixture
def root():
    """For tests that make namespaces."""
    tools = ("ip", "nft", "unshare")
    if not all(map(shutil.which, tools)) or subprocess.call(["unshare", "--net", "true"]):
        _do_without("needs root on Linux, with iproute2 and nftables")
