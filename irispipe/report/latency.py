"""Plots of the paths' latency: over time, by percentile, and split over their hops."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from irispipe.report.csv_files import CsvFolder
from irispipe.report.history import path_plots
from irispipe.report.plots import (
    COLOURS,
    WIDTH,
    Curve,
    SvgPlot,
    draw_curves,
    label_log_axis,
    plotting,
    plotting_curves,
    to_svg,
)
from irispipe.report.runs import StoredRun
from irispipe.report.units import format_us, time_unit
from irispipe.report.wording import route, shorten_apart

Row = dict[str, Any]
MAX_PLOTTED_PATHS = 6
"""Only this many paths, the slowest, get a plot of their own."""
_PARTS = {"queueing_us": COLOURS[4], "transit_us": COLOURS[2], "compute_us": COLOURS[0]}
_HOPS_CAPTION = (
    "The first bar is how late the source sent a packet. Each later one starts where the one above "
    "it ends, and its compute is the receiver's."
)


def latency_plots(runs: list[StoredRun], csv_folder: CsvFolder) -> tuple[list[SvgPlot], int]:
    """Return the plots, and how many paths have none of their own."""
    paths: dict[str, dict[str, Row]] = {}
    for run in runs:
        for path in run.summary["paths"]:
            if path["packets"]:
                paths.setdefault(route(path), {})[run.label] = path
    if not paths:
        return [], 0
    percentiles_csv, hops_csv = _save_numbers(paths, csv_folder)
    if not any(it["latency_us"]["max"] for by_run in paths.values() for it in by_run.values()):
        return [], 0
    worst = {name: max(p["latency_us"]["p99"] for p in paths[name].values()) for name in paths}
    shown = sorted(paths, key=lambda name: -worst[name])[:MAX_PLOTTED_PATHS]
    over_time = path_plots(runs, shown, csv_folder)
    plots: list[SvgPlot] = []
    if len(runs) == 1:
        only = {name: by_run[runs[0].label] for name, by_run in paths.items()}
        plots += over_time.values()
        plots.append(_plot_percentiles(only, "Latency by percentile", percentiles_csv))
    for name in shown:
        if len(runs) == 1:
            groups = _hops_by_group(only[name])
            caption = "Means over all packets, and over those near each percentile."
        else:
            plots += [over_time[name]] if name in over_time else []
            title = f"Latency of {name} by percentile"
            plots.append(_plot_percentiles(paths[name], title, percentiles_csv))
            groups = {label: path["hops"] for label, path in paths[name].items()}
            caption = "Means in each run."
        if any(map(_branches, groups.values())):
            caption += " The path branches, and a packet counts as 0 in a hop that it did not take."
        plots.append(_plot_hops(groups, f"Hops of {name}", f"{caption} {_HOPS_CAPTION}", hops_csv))
    return plots, len(paths) - len(shown)


def _branches(hops: list[Row]) -> bool:
    return len({hop["to"] for hop in hops}) < len(hops)


def _hops_by_group(path: Row) -> dict[str, list[Row]]:
    return {"all": path["hops"]} | {f"near {p}": it for p, it in path["hops_by_percentile"].items()}


def _save_numbers(paths: dict[str, dict[str, Row]], csv_folder: CsvFolder) -> tuple[str, str]:
    percentiles, hops = [], []
    for name, by_run in paths.items():
        for label, path in by_run.items():
            key = {"run": label, "path": name}
            percentiles += [
                key | {"percentile": percent, "latency_us": us}
                for percent, us in path["percentiles_us"]
            ]
            for packets, group in _hops_by_group(path).items():
                hops += [key | {"packets": packets} | hop for hop in group]
    return csv_folder.save("percentiles", percentiles), csv_folder.save("hops", hops)


def _plot_percentiles(paths: Mapping[str, Row], title: str, csv: str) -> SvgPlot:
    """The x axis counts nines (99.9% is 3) to spread out the tail. It ends at log10(packets)."""
    deadlines = {name: path["deadline_us"] for name, path in paths.items() if path["deadline_us"]}
    times = [us for path in paths.values() for _, us in path["percentiles_us"]]
    times += deadlines.values()
    unit, ns = time_unit(max(times) * 1000)
    scale = ns / 1000
    curves: dict[str, Curve] = {}
    for name, path in paths.items():
        percent, us = np.array(path["percentiles_us"], float).T
        nines = -np.log10(np.maximum(1 - percent / 100, 1 / path["packets"]))
        curves[name] = nines, us / scale
    with plotting_curves(list(curves)) as (figure, axes):
        colours = draw_curves(axes, curves, marker="o", markersize=4, markevery=[-1])
        for us in set(deadlines.values()):
            owners = [name for name in deadlines if deadlines[name] == us]
            colour = colours.get(owners[0], "black") if len(owners) == 1 else "black"
            axes.axhline(us / scale, color=colour, linewidth=0.8)
            where = (1, us / scale), (0, 2), axes.get_yaxis_transform(), "offset points"
            axes.annotate(f"deadline {format_us(us)}", *where, color=colour, ha="right")
        max_nines = max(1, *(nines[-1] for nines, _ in curves.values())) * 1.2
        ticks = [0, 50, *(100 - 10.0 ** (2 - count) for count in range(1, int(max_nines) + 1))]
        axes.set_xticks(-np.log10(1 - np.array(ticks) / 100), [f"{tick:.12g}" for tick in ticks])
        axes.set(xlim=(0, max_nines), xlabel="Percentile of packets", ylabel=f"Latency ({unit})")
        medians = [path["latency_us"]["p50"] for path in paths.values()]
        if min(times) > 0 and max(times) > 20 * min(medians):
            axes.set_yscale("log")
            label_log_axis(axes.yaxis)
        else:
            axes.set_ylim(0, max(times) / scale * 1.12 or 1)
        caption = "From a packet's origin to the end of the last node's work. Dots are maxima."
        return to_svg(figure, title, caption, csv)


def _name_hops(hops: list[Row]) -> dict[str, Row]:
    """Name each hop by its ends, with a number if several join the same two nodes."""
    names = [route(hop) if hop["from"] else hop["to"] for hop in hops]
    return {
        name if names.count(name) == 1 else f"{name} ({names[: at + 1].count(name)})": hops[at]
        for at, name in enumerate(names)
    }


def _plot_hops(groups: Mapping[str, list[Row]], title: str, caption: str, csv: str) -> SvgPlot:
    """Draw a waterfall chart for each group of packets, all on the same scale."""
    named = {label: _name_hops(hops) for label, hops in groups.items()}
    names = list(dict.fromkeys(name for hops in named.values() for name in hops))
    totals = {label: sum(h[part] for h in groups[label] for part in _PARTS) for label in groups}
    unit, ns = time_unit(max(totals.values()) * 1000)
    scale = ns / 1000
    titles = shorten_apart(groups, 16)
    columns = min(len(groups), 2)
    rows = -(-len(groups) // columns)
    with plotting(WIDTH, 0.4 + rows * (0.8 + 0.18 * len(names))) as figure:
        grid = figure.subplots(rows, columns, sharex=True, squeeze=False)
        for axes, (label, hops) in zip(grid.flat, named.items(), strict=False):
            widths = np.array([hop[part] for hop in hops.values() for part in _PARTS]) / scale
            levels = np.repeat([names.index(name) for name in hops], len(_PARTS))
            colours = [*_PARTS.values()] * len(hops)
            axes.barh(levels, widths, 0.7, np.cumsum(widths) - widths, color=colours)
            axes.set_title(f"{titles[label]}: {format_us(totals[label])}", fontsize=9)
            axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[], xlabel=f"Time ({unit})")
            axes.locator_params(axis="x", nbins=4)
            axes.tick_params(labelbottom=True)
        for axes in grid[:, 0]:
            axes.set_yticks(range(len(names)), list(shorten_apart(names, 26).values()))
            axes.grid(False, axis="y")
        for axes in grid.flat[len(groups) :]:
            axes.remove()
        grid[0, 0].set_xlim(0, max(totals.values()) / scale * 1.03 or 1)
        keys = [Patch(color=colour, label=part[:-3]) for part, colour in _PARTS.items()]
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
        return to_svg(figure, title, caption, csv)
