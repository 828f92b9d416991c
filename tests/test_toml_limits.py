"""A deployment past a limit is refused before tomllib spends time and memory on it."""

import tomllib
from pathlib import Path

import pytest

from irispipe import Graph, InputError
from irispipe.graph import apply_changes
from irispipe.planning.bounded_toml import MAX_DEPTH, MAX_KEYS, parse_toml

DOTS = "a." * 30_000 + "a"
TOO_MUCH = {
    "key": (f"# one\n{DOTS} = 1", "line 2 of .*graph.toml is nested too deeply.* 32 levels"),
    "quoted key": ("\"a\" . 'b' . " * 15_000 + "c = 1", "line 1 .* nested too deeply"),
    "key with no value": (DOTS, "nested too deeply"),
    "header": (f"[{DOTS}]", "nested too deeply"),
    "array of tables": (f"[[{DOTS}]]", "nested too deeply"),
    "inline key": (f"a = {{ {DOTS} = 1 }}", "nested too deeply"),
    "after strings": (f'a = """\n#\\""""" \nb = \'\\\'\n{DOTS} = 1', "line 4 .* too deeply"),
    "arrays": ("a = " + "[" * 100_000, "nested too deeply"),
    "closed arrays": ("a = " + "[" * 100 + "]" * 100, "nested too deeply"),
    "inline tables": ("a = " + "{a=" * 30_000, "nested too deeply"),
    "mixed": ("a = " + "{a.a.a.a=[" * 10 + "]}" * 10, "nested too deeply"),
    "many keys": ("".join(f"k{i}{'.a' * 19}=1\n" for i in range(3000)), "50,000 keys"),
    "many headers": ("".join(f"[k{i}{'.a' * 19}]\n" for i in range(3000)), "50,000 keys"),
    "decimal": ("a = " + "1" * 5000, "1,000 characters"),
    "hexadecimal": ("a = 0x" + "f" * 5000, "1,000 characters"),
}


@pytest.mark.parametrize(("text", "message"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_a_file_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "graph.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Graph.load(tmp_path / "graph.toml")


WITHIN = {
    "deepest key": "a." * (MAX_DEPTH - 1) + "a = 1",
    "deepest array": "a = " + "[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1),
    "comment": f"a = 1 # {DOTS}",
    "strings": f'a = \'{DOTS}\'\nb = "\\"{DOTS}"\nc = \'\'\'\n\'{DOTS}\'\'\'\nd = """\n"{DOTS}"""',
    "numbers": "a = [" + "1.5," * (MAX_KEYS + 1) + "]",
    "spaces": "a" + " " * 5000 + "= 1",
}


@pytest.mark.parametrize("text", WITHIN.values(), ids=WITHIN)
def test_text_within_the_limits_is_read_as_tomllib_reads_it(text):
    assert parse_toml(text, "text") == tomllib.loads(text)


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs an endless device")
def test_an_endless_file_is_refused():
    with pytest.raises(InputError, match="over 1,000,000 bytes"):
        Graph.load(Path("/dev/zero"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [("[nodes.a]\ncount =\u00a03", r"character U\+00A0"), ("```toml\n[nodes.a]", "backticks")],
)
def test_what_pasting_left_in_a_file_is_named(tmp_path, text, advice):
    (tmp_path / "graph.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=advice):
        Graph.load(tmp_path / "graph.toml")


@pytest.mark.parametrize("text", ["[" * 5000, f"{{{DOTS}=1}}", "1" * 5000], ids=["[", ".", "1"])
def test_a_value_of_set_has_the_same_limits(text):
    with pytest.raises(InputError, match=r"--set a\.count is (nested too deeply|too long)"):
        apply_changes(Graph().add("a", "load.source"), (f"a.count={text}",))
