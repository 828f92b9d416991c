"""The figures of `irispipe reproduce iris`."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from irispipe_nodes.aer.policies import POLICIES
from irispipe_nodes.reproduce.iris_experiments import READ_SHAPES, TEN, TWO, Rows
from irispipe_nodes.reproduce.iris_hardware import RATE_HZ


def where(rows: Rows, **wanted: Any) -> Rows:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def column(rows: Rows, name: str) -> list[Any]:
    return [row[name] for row in rows]


def against_memory(rows: Rows, variants: tuple[str, str], printed: dict[str, float]) -> Figure:
    """Figure 6 or 7. `printed` is the paper's accuracy at 40×8, by task."""
    figure = Figure((10, 4), layout="constrained")
    for axes, task in zip(figure.subplots(1, 2), (TWO, TEN), strict=True):
        for variant, marker in zip(variants, "ox", strict=True):
            points = where(rows, task=task, variant=variant)
            kilobytes = [size / 1000 for size in column(points, "memory_bytes")]
            axes.plot(kilobytes, column(points, "accuracy"), marker, ms=4, label=variant)
        (ours,) = where(rows, task=task, variant=variants[0], ferns=40, tests=8)
        label = "the paper's 40×8 Grove (Table 6)"
        axes.plot(ours["memory_bytes"] / 1000, printed[task], "k*", ms=10, label=label)
        axes.set(title=task, xscale="log", xlabel="memory by Eqs. 4 and 6, kB", ylabel="accuracy")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.legend(loc="lower right")
    return figure


def pixels_histogram(rows: Rows, printed: dict[int, float]) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    for axes, (ferns, tests) in zip(figure.subplots(1, 2), READ_SHAPES, strict=True):
        for rule in ("Algorithm 1", "every fern"):
            found = where(rows, ferns=ferns, rule=rule)
            shares = [100 * pixels / 1024 for pixels in column(found, "pixels")]
            runs = column(found, "runs")
            axes.hist(shares, 64, range=(0, 100), weights=runs, alpha=0.6, label=f"stop by {rule}")
        axes.axvline(100 * printed[ferns * tests], color="k", ls="--", label="the paper's mean")
        axes.set(title=f"{ferns} ferns of {tests} tests", xlabel="pixels needed, %", ylabel="runs")
        axes.legend(loc="upper left")
    return figure


def against_bus(rows: Rows) -> Figure:
    figure = Figure((11, 6.5), layout="constrained")
    grid = figure.subplots(2, 2, sharex="col", sharey="row")
    sweeps = (
        ("rate_hz", "bus rate, events/s (light 1)", {"light": 1.0}),
        ("light", f"light level ({RATE_HZ / 1e6:g} M events/s)", {"rate_hz": RATE_HZ}),
    )
    for (top, bottom), (varied, title, fixed) in zip(grid.T, sweeps, strict=True):
        for index, policy in enumerate(POLICIES):
            points = sorted(where(rows, policy=policy, **fixed), key=lambda row: row[varied])
            x, style = column(points, varied), f"{'osv^Dx'[index]}-"
            top.plot(x, column(points, "accuracy"), style, ms=4, label=policy)
            bottom.plot(x, column(points, "to_verdict_us"), style, ms=4)
        bottom.set(xscale="log", yscale="log", xlabel=title)
    grid[0, 0].set(ylabel="accuracy", ylim=(0, None))
    grid[1, 0].set(ylabel="median time to verdict, µs")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(f"10 classes, method {rows[0]['model']}")
    return figure
