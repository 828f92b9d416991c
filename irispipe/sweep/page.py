"""A sweep's `report.html`, and the plot of the figures that the user chose."""

from collections import defaultdict

from irispipe.report.page import write_page
from irispipe.report.style import finish, plotting
from irispipe.sweep.figures import format_figure
from irispipe.sweep.folder import PAGE, PLOTS, POINTS, SPREAD, SweepFolder
from irispipe.sweep.plots import Painter
from irispipe.sweep.point import Setup
from irispipe.sweep.search import Bound
from irispipe.sweep.space import describe_cell
from irispipe.sweep.spread import Spreads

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


def write_plot(folder: SweepFolder, painter: Painter, names: list[str]) -> None:
    with plotting(3.7 * len(names) + 0.9, PLOT_INCHES[1] + painter.legend_height()) as figure:
        painter.draw(figure, names)
        for name in PLOTS:
            with folder.results.writing(name) as draft:
                figure.savefig(draft, dpi=110, metadata={"Date": None})


def write_report(
    folder: SweepFolder,
    setup: Setup,
    spreads: Spreads,
    chosen: list[str],
    bounds: list[Bound],
    verdict: list[str],
) -> None:
    """`chosen` figures lead the page, and `verdict` is its opening lines."""
    rows, painter = folder.rows(), Painter(folder, spreads, bounds)
    if plotted := [name for name in chosen if name in spreads]:
        write_plot(folder, painter, plotted)
    asked = [*chosen, *(bound.figure for bound in bounds)]
    results = [name for name in spreads if any(name in outcome.results for _, outcome in rows)]
    changing = [name for name in results if _varies(spreads, name)]
    rates = [name for name in spreads if name.endswith(".rate_hz") and name not in results]
    wanted = dict.fromkeys([*asked, *_MEANINGS, *changing, *rates])
    names = [name for name in wanted if name in spreads]
    plots = []
    for name in names[:MAX_PLOTS]:
        with plotting(PLOT_INCHES[0], PLOT_INCHES[1] + painter.legend_height()) as figure:
            painter.draw(figure, [name])
            plots.append(finish(figure, name, _MEANINGS.get(name, ""), SPREAD))
    steady = {n: next(iter(spreads[n].values())).min for n in results if n not in changing}
    columns = names[:6]
    warnings = defaultdict(list)
    for point, outcome in rows:
        for text in outcome.warnings:
            warnings[text].append(describe_cell(point.cell))
    write_page(
        draft := folder.results.scratch / PAGE,
        "irispipe.sweep",
        "sweep.html",
        title=f"Sweep of {setup.file.name}",
        verdict=verdict,
        plots=plots,
        unplotted=names[MAX_PLOTS:],
        steady=steady,
        bounded=bool(bounds),
        saturated=any(outcome.under_saturation for _, outcome in rows),
        failures=[
            (describe_cell(point.cell), point.repeat, outcome.error, f"{POINTS}/{point.name}")
            for point, outcome in rows
            if outcome.error
        ][:MAX_ROWS],
        warnings=sorted(warnings.items(), key=lambda warning: -len(warning[1])),
        keys=list(folder.axes),
        columns=columns,
        count=len(rows),
        rows=[
            [*dict(point.cell).values(), outcome.bottleneck, point.repeat]
            + [format_figure(name, outcome.figures.get(name)) for name in columns]
            for point, outcome in rows[:MAX_ROWS]
        ],
        setup={
            "Deployment": str(setup.file),
            "Changes": ", ".join(setup.changes) or None,
            "Clock": setup.clock,
            "Processes": setup.processes or "as the deployment or the point says",
            "Duration": setup.duration,
            "Seeds": "the same in each repeat" if setup.keep_seeds else "new in each repeat",
            "Machines": ", ".join(sorted({o.machine for _, o in rows if o.machine})) or None,
        },
    )
    folder.results.publish(draft, folder.root / PAGE)
