"""A sweep's `report.html`, and the plot of the figures that the user chose."""

from collections import defaultdict

from irispipe.report.page import render
from irispipe.report.plots import plotting, to_svg
from irispipe.sweep.figures import format_figure
from irispipe.sweep.folder import PAGE, PLOTS, POINTS, SPREAD_TABLE, SweepFolder
from irispipe.sweep.plots import SweepPlotter
from irispipe.sweep.point import SharedSettings
from irispipe.sweep.search import Bound
from irispipe.sweep.space import describe_combination
from irispipe.sweep.tables import Spreads

MAX_PLOTS = 24
MAX_ROWS = 500
PLOT_INCHES = (4.6, 2.8)
_MEANINGS = {
    "latency_p50_us": "The median latency of the slowest path.",
    "latency_p99_us": "The 99th percentile of the slowest path.",
    "loss": "The share of data lost on the worst path, by edges, modelled hardware and feeds.",
    "wall_s": "The run's length on its own clock.",
}


def _varies(spreads: Spreads, name: str) -> bool:
    return len({end for spread in spreads[name].values() for end in (spread.min, spread.max)}) > 1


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
    changing = [name for name in results if _varies(spreads, name)]
    rates = [name for name in spreads if name.endswith(".rate_hz") and name not in results]
    wanted = dict.fromkeys([*asked, *_MEANINGS, *changing, *rates])
    names = [name for name in wanted if name in spreads]
    plots = []
    for name in names[:MAX_PLOTS]:
        with plotting(PLOT_INCHES[0], PLOT_INCHES[1] + plotter.legend_height()) as figure:
            plotter.draw(figure, [name])
            plots.append(to_svg(figure, name, _MEANINGS.get(name, ""), SPREAD_TABLE))
    steady = {n: next(iter(spreads[n].values())).min for n in results if n not in changing}
    columns = names[:6]
    warnings = defaultdict(list)
    for point, outcome in rows:
        for text in outcome.warnings:
            warnings[text].append(describe_combination(point.combination))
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
        columns=columns,
        count=len(rows),
        rows=[
            [*dict(point.combination).values(), outcome.bottleneck, point.repeat]
            + [format_figure(name, outcome.figures.get(name)) for name in columns]
            for point, outcome in rows[:MAX_ROWS]
        ],
        shared={
            "Deployment": str(shared.file),
            "Changes": ", ".join(shared.changes) or None,
            "Clock": shared.clock,
            "Processes": shared.processes or "as the deployment or the point says",
            "Duration": shared.duration,
            "Seeds": "the same in each repeat" if shared.keep_seeds else "new in each repeat",
            "Machines": ", ".join(sorted({o.machine for _, o in rows if o.machine})) or None,
        },
    )
    with folder.writing(PAGE) as draft:
        draft.write_bytes(page)
