import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings and data sets."""
    if folder := os.environ.get("IRISPIPE_DATA"):
        return Path(folder).absolute()
    reason = "needs the public test data: set IRISPIPE_DATA to its folder"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(autouse=True)
def _run_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["one", "each"])
def processes(request):
    """Runs a test with all nodes in one process, and with each in its own."""
    return request.param
