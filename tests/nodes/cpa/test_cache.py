import subprocess
import sys

from irispipe_nodes.cpa.cache import compile_stages

SOURCE = "def f(a):\n    return add(a, a)\nSTAGES = [f]"
SCRIPT = f"""
import pathlib, platformdirs
platformdirs.user_cache_path = lambda _: pathlib.Path("cache").absolute()
from irispipe_nodes.cpa.cache import compile_stages
(stage,) = compile_stages({SOURCE!r}, "f8(f8)")
print(stage(2.0), len(stage.stats.cache_hits))
"""


def run_at_once(count):
    command = [sys.executable, "-c", SCRIPT]
    started = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    return [process.communicate()[0].split() for process in started]


def test_processes_fill_the_cache_together_and_a_later_one_loads_it(cache_folder):
    assert [value for value, _ in run_at_once(2)] == ["4.0", "4.0"]
    # If the two raced, one may have replaced the file that the other compiled.
    compile_stages(SOURCE, "f8(f8)")
    assert run_at_once(1) == [["4.0", "1"]]
    assert len([path for path in cache_folder.iterdir() if path.is_file()]) == 1


def test_it_compiles_where_no_cache_can_be_written(cache_folder):
    cache_folder.parent.write_text("a file in the folder's place")
    (stage,) = compile_stages("def f(a):\n    return mul(a, a)\nSTAGES = [f]", "f8(f8)")
    assert stage(3.0) == 9


def test_a_damaged_source_file_is_replaced(cache_folder):
    source = "def f(a):\n    return neg(a)\nSTAGES = [f]"
    compile_stages(source, "f8(f8)")
    (path,) = cache_folder.glob("*.py")
    path.write_text(source[:9])
    del sys.modules[path.stem]
    assert compile_stages(source, "f8(f8)")[0](3.0) == -3
    assert path.read_text() == source
