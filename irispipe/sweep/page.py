"""A sweep's `report.html`, and the plot of the figures that the user chose."""

from collections import defaultdict

from irispipe.report.page import Link, link_to, render
from irispipe.report.plots import WIDTH, plotting, to_svg
from irispipe.sweep.figures import figure_heading, format_figure, most_telling_first
from irispipe.sweep.folder import (
    PAGE,
    PLOTS,
    POINT_TABLE,
    POINTS,
    SEARCH_TABLE,
    SPREAD_TABLE,
    SweepFolder,
)
from irispipe.sweep.plots import SweepPlotter
from irispipe.sweep.point import Outcome, SharedSettings
from irispipe.sweep.search import Bound
from irispipe.sweep.space import Point, describe_combination
from irispipe.sweep.tables import Spreads

MAX_PLOTS = 24
MAX_ROWS = 500
PLOT_INCHES = (WIDTH, 2.8)
_MEANINGS = {
    "latency_p50_us": "The median latency of the slowest path.",
    "latency_p99_us": "The 99th percentile of the slowest path.",
    "loss": "The share of data lost on the worst path, by edges, modelled hardware and feeds.",
    "wall_s": "The run's length on its own clock.",
}
_FILES = {
    SEARCH_TABLE: "the search's answers",
    POINT_TABLE: "every figure of every point",
    SPREAD_TABLE: "each figure's spread over the repeats",
    **dict.fromkeys(PLOTS, "the figures named with --plot"),
}


def _judge(outcome: Outcome, bounds: list[Bound]) -> str:
    held = all(it.figure in outcome.figures and not it.violation(outcome) for it in bounds)
    return "held" if held else "broken"


def _write_plot(folder: SweepFolder, plotter: SweepPlotter, names: list[str]) -> None:
    with plotting(3.7 * len(names) + 0.9, PLOT_INCHES[1] + plotter.legend_height()) as figure:
        plotter.draw(figure, names)
        for name in PLOTS:
            with folder.writing(name) as draft:
                figure.savefig(draft, dpi=110, metadata={"Date": None})


def write_page(
    folder: SweepFolder,
    shared: SharedSettings,
    spreads: Spreads,
    chosen: list[str],
    bounds: list[Bound],
    verdict: list[str],
) -> None:
    """Write a page that opens with the lines of `verdict`, and plots `chosen` figures first."""
    rows, plotter = folder.rows(), SweepPlotter(folder, spreads, bounds)
    if plotted := [name for name in chosen if name in spreads]:
        _write_plot(folder, plotter, plotted)
    asked = [*chosen, *(bound.figure for bound in bounds)]
    results = [name for name in spreads if any(name in outcome.results for _, outcome in rows)]
    finished = [outcome.results for _, outcome in rows if not outcome.error]
    varying = [name for name in results if len({row.get(name) for row in finished}) > 1]
    changing = most_telling_first(varying)
    rates = [name for name in spreads if name.endswith(".rate_hz") and name not in results]
    wanted = dict.fromkeys([*asked, *_MEANINGS, *changing, *rates])
    names = [name for name in wanted if name in spreads]
    plots = []
    for name in names[:MAX_PLOTS]:
        with plotting(PLOT_INCHES[0], PLOT_INCHES[1] + plotter.legend_height()) as figure:
            plotter.draw(figure, [name])
            plots.append(
                to_svg(figure, figure_heading(name), _MEANINGS.get(name, ""), SPREAD_TABLE)
            )
    steady = {name: finished[0][name] for name in results if name not in changing}
    columns = names[:6]
    warnings = defaultdict(list)
    for point, outcome in rows:
        for text in outcome.warnings:
            warnings[text].append(describe_combination(point.combination))

    def run_link(point: Point, outcome: Outcome) -> Link | str:
        """A run on a cluster may have its folder elsewhere."""
        run = folder.root / POINTS / point.name
        text = f"{point.repeat}, failed" if outcome.error else str(point.repeat)
        return link_to(run, folder.root, text) if run.exists() else text

    page = render(
        "irispipe.sweep",
        "sweep.html",
        title=f"Sweep of {shared.file.name}",
        verdict=verdict,
        plots=plots,
        unplotted=names[MAX_PLOTS:],
        steady=steady,
        bounded=bool(bounds),
        saturated=any(outcome.under_saturation for _, outcome in rows),
        failures=[row for row in rows if row[1].error][:MAX_ROWS],
        describe=describe_combination,
        points_folder=POINTS,
        warnings=sorted(warnings.items(), key=lambda warning: -len(warning[1])),
        keys=list(folder.axes),
        columns=[*map(figure_heading, columns), *["Bounds"] * bool(bounds)],
        count=len(rows),
        rows=[
            [*dict(point.combination).values(), run_link(point, outcome), outcome.bottleneck]
            + [format_figure(name, outcome.figures.get(name)) for name in columns]
            + [_judge(outcome, bounds)] * bool(bounds)
            for point, outcome in rows[:MAX_ROWS]
        ],
        files={name: text for name, text in _FILES.items() if (folder.root / name).exists()},
        shared=shared.describe()
        | {
            "Seeds": "the same in each repeat" if shared.keep_seeds else "new in each repeat",
            "Machines": ", ".join(sorted({o.machine for _, o in rows if o.machine})) or None,
        },
    )
    with folder.writing(PAGE) as draft:
        draft.write_bytes(page)
