"""Kernels and their cache. These tests also guard the private parts of numba that it uses."""

import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

import irispipe_nodes
from irispipe_nodes.jit import cache
from irispipe_nodes.jit.kernels import cached, kernel, lean_kernel

PACKAGE = Path(irispipe_nodes.__file__).parent
CALLER = """
import numpy as np
from irispipe_nodes.jit.kernels import kernel
from irispipe_nodes.sub import (
    callee,
)

scale = callee.scale

@kernel
def scaled(values):
    return scale(values[2])

@kernel
def search(values):
    return np.searchsorted(values, 2)
"""
CALLEE = """
from irispipe_nodes.constants import FACTOR
from irispipe_nodes.jit.kernels import lean_kernel

@lean_kernel
def scale(value):
    return FACTOR * value
"""
SCRIPT = """
import sys, numpy as np
from irispipe_nodes.caller import scaled, search
results = {int(scaled(np.arange(3, dtype=kind))) for kind in sys.argv[1:]}
if "u2" in sys.argv:
    search(np.arange(3))  # numba implements this in a module that imports SciPy.
print(*results, "compiled" if scaled.stats.cache_misses else "loaded")
print("scipy.linalg" in sys.modules)
"""


@pytest.fixture
def package():
    """A small package in place of `irispipe_nodes`, with a constant two imports from a kernel."""
    root = Path("irispipe_nodes").absolute()
    shutil.copytree(PACKAGE / "jit", root / "jit", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PACKAGE / "__init__.py", root)
    files = {
        "caller": CALLER,
        "sub/callee": CALLEE,
        "constants/__init__": "FACTOR = 3",
        "other": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / f"{name}.py").write_text(text)
    return root


def run_at_once(*kinds):
    started = [
        subprocess.Popen([sys.executable, "-Bc", SCRIPT, *some], stdout=subprocess.PIPE, text=True)
        for some in kinds
    ]
    return [process.communicate()[0].split() for process in started]


def test_processes_fill_the_cache_at_once_and_a_change_two_imports_away_is_noticed(
    package, monkeypatch
):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    assert [words[:2] for words in run_at_once(["u2"], ["f8"])] == [["6", "compiled"]] * 2
    (package / "other.py").write_text("UNRELATED = 1")
    assert run_at_once(["u2", "f8"]) == [["6", "loaded", "False"]]
    (package / "constants/__init__.py").write_text("FACTOR = 4")
    assert run_at_once(["f8"])[0][:2] == ["8", "compiled"]


def double(number):
    return 2 * number


def compiles(number=4):
    doubled = kernel(double)
    assert doubled(number) == 8
    return bool(doubled.stats.cache_misses)


def test_nothing_is_cached_once_a_source_is_newer_than_the_code_in_memory(package, monkeypatch):
    """Otherwise an update in the middle of a process would file old code under the new sources."""
    for file in package.rglob("*.py"):
        os.utime(file, ns=(1000, 1000))
    monkeypatch.setattr(cache, "_PACKAGE", package)
    monkeypatch.setattr(cache, "IMPORTED_NS", 10**10)
    monkeypatch.setattr(cache, "folder", lambda: package / "sub")
    assert cache.source_hash(str(package / "caller.py"))
    os.utime(package / "constants/__init__.py", ns=(2 * 10**10,) * 2)
    sources = cache.source_hash(str(package / "caller.py"))
    assert (sources, cached(double, sources)(4)) == ("", 8)
    assert [file.name for file in (package / "sub").iterdir()] == ["callee.py"]


def test_the_package_imports_itself_only_in_the_way_that_the_hash_follows():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                assert not any(it.name.startswith("irispipe_nodes") for it in node.names), file
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, file


@pytest.fixture
def homeless(monkeypatch, tmp_path):
    """Put a file in the way of the user's cache, and return the folder that should stand in."""
    Path("home").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cache, "folder", cache.folder.__wrapped__)
    return tmp_path / f"irispipe-kernels-{os.getuid()}"


@pytest.fixture
def file(homeless):
    """The cache's one file. With no home, it is in a temporary folder."""
    assert [compiles(), compiles()] == [True, False]
    (file,) = homeless.iterdir()
    return file


def test_a_temporary_folder_that_others_may_write_to_is_not_used(file):
    file.parent.chmod(0o777)
    assert compiles()


def test_a_truncated_flipped_or_overwritten_file_is_replaced(file):
    whole, rng = file.read_bytes(), random.Random(0)
    damaged = [
        whole[:-1],
        whole[:100],
        whole[:5],
        b"",
        rng.randbytes(len(whole)),
        bytes(len(whole)),
    ]
    for place in range(0, len(whole), len(whole) // 8):
        damaged.append(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
    for data in damaged:
        file.write_bytes(data)
        assert [compiles(), compiles()] == [True, False]


def test_the_file_of_another_signature_is_not_loaded(file):
    assert compiles(4.0)
    (other,) = set(file.parent.iterdir()) - {file}
    other.replace(file)
    assert compiles()


def test_a_lean_kernel_cannot_allocate():
    with pytest.raises(numba.core.errors.NumbaError, match="NRT"):
        lean_kernel(lambda size: np.empty(size))(1)


def test_a_closure_is_refused():
    factor = 2
    with pytest.raises(TypeError, match="closure"):
        kernel(lambda number: factor * number)
