"""Runs the examples of the pages about the framework. Other pages are run beside their nodes."""

import re
from pathlib import Path

import pytest

from irispipe import Graph
from tests import reference

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("deployments", "python", "writing-nodes"))]


def run_examples(page, **options):
    blocks = re.findall(r"```(python|toml)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, text in blocks:
        if named := re.match(r"# (\w+\.py)\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, {"__name__": "__main__"})
        else:
            Path("example.toml").write_text(text)
            assert Graph.load("example.toml").run(**options).summary["paths"][0]["packets"]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page):
    run_examples(page)


def test_the_virtual_time_example_runs():
    run_examples("docs/virtual-time.md", clock="virtual")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_node_reference_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run `make docs`"
