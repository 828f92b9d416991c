"""Puts a report together."""

from os import PathLike
from pathlib import Path
from typing import Any

from irispipe.errors import InputError
from irispipe.files.folder import GUEST, ResultFolder
from irispipe.files.locks import taking_turns
from irispipe.report import compare, wording
from irispipe.report.diagram import draw_graph
from irispipe.report.history import history_plots
from irispipe.report.latency import latency_plots
from irispipe.report.load import measure_load
from irispipe.report.outputs import find_outputs
from irispipe.report.page import write_page
from irispipe.report.runs import Run, read_runs
from irispipe.report.sheets import Sheets, flatten

AnyPath = str | PathLike[str]


def write_report(
    folder: AnyPath, /, *others: AnyPath, out: AnyPath | None = None, overwrite: bool = False
) -> Path:
    """Write one self-contained page about the run in `folder`, and return its path.

    With other runs' folders, the page compares them all. It is `out`, or else `report.html` in
    the one run's folder, or else `comparison.html`. The numbers behind it go to a folder beside
    it. Only a run's own `report.html` is replaced without `overwrite`, and never a file that
    irispipe did not write.
    """
    runs = read_runs([Path(path) for path in (folder, *others)])
    own = runs[0].folder / "report.html"
    page = Path(out) if out is not None else Path("comparison.html") if others else own
    if page.suffix != ".html" or page.is_dir():
        raise InputError(f"a report is a file whose name ends in .html, which {page} is not")
    data = f"{page.stem}-data"
    results = [run.folder / it for run in runs for it in _result_names(run)]
    is_own = not others and page.absolute() == own.absolute()
    beside = ResultFolder(page.parent, overwrite=overwrite or is_own, inputs=results, host=GUEST)
    with taking_turns(beside.root):
        beside.check(page.name, data)
        with beside, beside.writing(page.name) as draft, beside.writing(data) as sheets:
            _write(draft, runs, Sheets(sheets))
    return page


def _result_names(run: Run) -> list[str]:
    return [name for node in run.summary["nodes"].values() for name in node["files"]]


def _write(page: Path, runs: list[Run], sheets: Sheets) -> None:
    others = runs[1:]
    latency, unplotted = latency_plots(runs, sheets)
    history, flat = history_plots(runs, sheets)
    write_page(
        page,
        "irispipe.report",
        "comparison.html" if others else "report.html",
        title=f"Comparison of {len(runs)} runs" if others else runs[0].summary["name"],
        runs=[_describe(run) for run in runs],
        csv=sheets.save_summaries(runs),
        latency=latency,
        unplotted=unplotted,
        history=history,
        flat=flat,
        differences=compare.differences(runs),
        results=compare.results(runs),
        wording=wording,
        flatten=flatten,
    )


def _describe(run: Run) -> dict[str, Any]:
    summary = run.summary
    load = measure_load(summary)
    nodes = summary["nodes"]
    return summary | {
        "label": run.label,
        "load": load,
        "has_hosts": any(node["host"] for node in nodes.values()),
        "diagram": draw_graph(summary, load, [edge["max_depth"] for edge in summary["edges"]]),
        "outputs": {name: find_outputs(run.folder, node["files"]) for name, node in nodes.items()},
    }
