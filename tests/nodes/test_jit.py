"""These also guard the private parts of numba that `jit` and `kernel_cache` rely on."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from irispipe_nodes.jit import cache as kernel_cache
from irispipe_nodes.jit.kernels import kernel, lean_kernel

CALLER = """
import numpy as np
from irispipe_nodes.jit.kernels import kernel
from irispipe_nodes.sub import (
    callee,
)

scale = callee.scale

@kernel
def scaled(values):
    return np.full(1, scale(values[np.searchsorted(values, 2)]))
"""
CALLEE = """
from irispipe_nodes.factor import FACTOR
from irispipe_nodes.jit.kernels import lean_kernel

@lean_kernel
def scale(value):
    return FACTOR * value
"""
SCRIPT = """
import sys, numpy as np
from irispipe_nodes.caller import scaled
results = {int(scaled(np.arange(3, dtype=kind))[0]) for kind in sys.argv[1:]}
print(*results, "compiled" if scaled.stats.cache_misses else "loaded")
print("scipy.linalg" in sys.modules)
"""


def run_at_once(*kinds):
    started = [
        subprocess.Popen([sys.executable, "-Bc", SCRIPT, *some], stdout=subprocess.PIPE, text=True)
        for some in kinds
    ]
    return [process.communicate()[0].split() for process in started]


def test_processes_fill_the_cache_at_once_and_a_change_two_imports_away_is_noticed(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    package = Path("irispipe_nodes")
    (package / "sub").mkdir(parents=True)
    for name in ("__init__.py", "jit.py", "kernel_cache.py"):
        shutil.copy(Path(kernel_cache.__file__).with_name(name), package)
    for name, text in {"caller": CALLER, "sub/callee": CALLEE, "factor": "FACTOR = 3"}.items():
        (package / f"{name}.py").write_text(text)
    assert [words[:2] for words in run_at_once(["u2"], ["f8"])] == [["6", "compiled"]] * 2
    assert run_at_once(["u2", "f8"]) == [["6", "loaded", "False"]]
    (package / "factor.py").write_text("FACTOR = 4")
    assert run_at_once(["f8"])[0][:2] == ["8", "compiled"]
    # An update in the middle of a process must not file its old code under the new sources.
    update = (
        "import irispipe_nodes.factor as f, os, time; open(f.__file__, 'w').write('FACTOR = 5')"
    )
    touch = "; os.utime(f.__file__, ns=(time.time_ns(),) * 2)"
    subprocess.run([sys.executable, "-Bc", update + touch + SCRIPT, "f8"], check=True)
    assert run_at_once(["f8"])[0][:2] == ["10", "compiled"]


def double(number):
    return 2 * number


def compiles():
    doubled = kernel(double)
    assert doubled(4) == 8
    return bool(doubled.stats.cache_misses)


@pytest.fixture
def homeless(monkeypatch, tmp_path):
    """A file is in the way of the user's cache. Returns the folder that should stand in."""
    Path("home").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "folder", kernel_cache.folder.__wrapped__)
    return tmp_path / f"irispipe-kernels-{os.getuid()}"


def test_with_no_home_a_temporary_folder_serves_and_a_damaged_file_is_replaced(homeless):
    assert [compiles(), compiles()] == [True, False]
    (file,) = homeless.iterdir()
    for size in (100, 0):
        os.truncate(file, size)
        assert [compiles(), compiles()] == [True, False]


def test_a_temporary_folder_that_others_may_write_to_is_not_used(homeless):
    assert compiles()
    homeless.chmod(0o777)
    assert compiles()


def test_a_lean_kernel_cannot_allocate():
    with pytest.raises(numba.core.errors.NumbaError, match="NRT"):
        lean_kernel(lambda size: np.empty(size))(1)


def test_a_closure_is_refused():
    factor = 2
    with pytest.raises(TypeError, match="closure"):
        kernel(lambda number: factor * number)
