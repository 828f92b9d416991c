"""Plots of a run's timeline.

One run gets a curve for each of its paths, edges, nodes or processes. A comparison gets one for
each run.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import EngFormatter

from irispipe.report.csv_files import CsvFolder
from irispipe.report.plots import (
    COLOURS,
    Curve,
    SvgPlot,
    draw_curves,
    label_log_axis,
    plotting_curves,
    to_svg,
)
from irispipe.report.runs import StoredRun
from irispipe.report.steps import Series, part_curves
from irispipe.report.units import time_unit
from irispipe.report.wording import edge_names


@dataclass
class Quantity:
    title: str
    caption: str
    series: Series
    csv_column: str
    axis_label: str
    adds_up: bool = True
    """Whether a comparison shows the sum over a run's parts, or else the highest part."""


LOG_RATIO = 20
"""Curves of rates or latencies that lie this many times apart get a logarithmic axis."""
_SINGULAR = {"paths": "path", "edges": "edge", "nodes": "node", "processes": "process"}
# fmt: off
PATH_LATENCY = Quantity("Latency over time", "Mean latency of the packets that ended in each step",
                        Series("paths", "latency_mean_us", "mean", 1e-3), "latency_ms", "Latency")
QUANTITIES = {
    "throughput": Quantity("Throughput", "Packets delivered", Series("edges", "delivered"),
                           "packets_per_s", "Delivered (packets/s)"),
    "depth": Quantity("Queue depth", "Most packets seen waiting", Series("edges", "depth", "max"),
                      "packets", "Waiting (packets)"),
    "edge-latency": Quantity("Edge latency", "Mean time from yield to hook",
                             Series("edges", "latency_mean_us", "mean", 1e-3),
                             "latency_ms", "Latency", adds_up=False),
    "drops": Quantity("Drops", "Packets dropped", Series("edges", "dropped"),
                      "packets_per_s", "Dropped (packets/s)"),
    "busy": Quantity("Busy time", "Share of time spent working",
                     Series("nodes", "busy_s", scale=100),
                     "percent", "Busy (% of time)", adds_up=False),
    "blocked": Quantity("Blocked time", "Share of time spent waiting on a full edge",
                        Series("nodes", "blocked_s", scale=100),
                        "percent", "Blocked (% of time)", adds_up=False),
    "cpu": Quantity("CPU", "Processor time", Series("processes", "cpu_s", scale=100),
                    "percent_of_core", "CPU (% of one core)"),
    "memory": Quantity("Memory", "Resident memory",
                       Series("processes", "memory_bytes", "max", 1e-6),
                       "megabytes", "Memory (MB)"),
}
# fmt: on


def history_plots(runs: list[StoredRun], csv_folder: CsvFolder) -> tuple[list[SvgPlot], list[str]]:
    """Return the plots, and the titles of those left out because they were zero throughout."""
    plots, flat = [], []
    for name, quantity in QUANTITIES.items():
        if len(runs) == 1:
            owner = _SINGULAR[quantity.series.part]
            curves = part_curves(runs[0], quantity.series)
            caption = f"{quantity.caption}, by {owner}."
        else:
            owner, (curves, caption) = "run", _run_curves(runs, quantity)
        if not curves:
            continue
        rows = (row for label in curves for row in _rows({owner: label}, curves[label], quantity))
        csv = csv_folder.save(name, rows)
        active = {label: curve for label, curve in curves.items() if np.nanmax(curve[1]) > 0}
        if not active:
            flat.append(quantity.title.lower())
            continue
        # While there are enough colours, curves at zero stay, so that parts keep their colours.
        if len(runs) == 1 and len(curves) > max(len(active), len(COLOURS)):
            curves, caption = active, f"{caption} Those at zero throughout are left out."
        plots.append(_plot(runs, quantity, curves, quantity.title, caption, csv))
    return plots, flat


def path_plots(
    runs: list[StoredRun], paths: list[str], csv_folder: CsvFolder
) -> dict[str | None, SvgPlot]:
    """Plot latency over time: for one run all paths under None, or else each of `paths` by run."""
    by_run = {run.label: part_curves(run, PATH_LATENCY.series) for run in runs}
    rows = [
        row
        for label, curves in by_run.items()
        for path, curve in curves.items()
        for row in _rows({"run": label, "path": path}, curve, PATH_LATENCY)
    ]
    if not rows:
        return {}
    csv, caption = csv_folder.save("path-latency", rows), f"{PATH_LATENCY.caption}."
    if len(runs) == 1:
        curves = by_run[runs[0].label]
        return {None: _plot(runs, PATH_LATENCY, curves, PATH_LATENCY.title, caption, csv)}
    plots: dict[str | None, SvgPlot] = {}
    for path in paths:
        if curves := {label: it[path] for label, it in by_run.items() if path in it}:
            title = f"Latency of {path} over time"
            plots[path] = _plot(runs, PATH_LATENCY, curves, title, caption, csv)
    return plots


def _rows(key: dict[str, str], curve: Curve, quantity: Quantity) -> list[dict[str, object]]:
    t_s, values = curve
    return [
        {**key, "from_s": start, "to_s": end, quantity.csv_column: None if np.isnan(it) else it}
        for start, end, it in zip(t_s[:-1], t_s[1:], values, strict=True)
    ]


def _plot(
    runs: list[StoredRun],
    quantity: Quantity,
    curves: dict[str, Curve],
    title: str,
    caption: str,
    csv: str,
) -> SvgPlot:
    label, is_latency = quantity.axis_label, quantity.series.per_step == "mean"
    end_s = max(t_s[-1] for t_s, _ in curves.values())
    with plotting_curves(list(curves)) as (figure, axes):
        if is_latency:  # A dot marks each step that had packets.
            unit, ns = time_unit(max(np.nanmax(ms) for _, ms in curves.values()) * 1e6)
            curves = {
                name: (((t_s[:-1] + t_s[1:]) / 2)[~np.isnan(ms)], ms[~np.isnan(ms)] * 1e6 / ns)
                for name, (t_s, ms) in curves.items()
            }
            draw_curves(axes, curves, marker="o", markersize=2.5)
            label = f"{label} ({unit})"
        else:
            steps = {name: (t_s, np.append(it, it[-1])) for name, (t_s, it) in curves.items()}
            draw_curves(axes, steps, drawstyle="steps-post")
        top = max(values.max() for _, values in curves.values()) or 1
        # A logarithmic axis has no place for a dot, or a whole curve, at zero.
        shown = [it if is_latency or not it.any() else it[it > 0] for _, it in curves.values()]
        least, levels = min(it.min() for it in shown), [np.median(it) for it in shown]
        may_be_log = least > 0 and (is_latency or quantity.series.key == "delivered")
        if may_be_log and max(levels) > LOG_RATIO * min(levels):
            axes.set_yscale("log")
            axes.set_ylim(least / 1.5, 1.5 * top)
            label_log_axis(axes.yaxis)
        else:
            axes.set_ylim(-0.02 * top, 1.08 * top)
        if not 1e-3 < top < 1e4:  # The margins have no room for more digits, or for a "1e6".
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        is_virtual = all(run.summary["clock"] == "virtual" for run in runs)
        axes.set(xlim=(0, end_s), xlabel="Virtual time (s)" if is_virtual else "Time (s)")
        axes.set_ylabel(label)
        return to_svg(figure, title, caption, csv)


def _run_curves(runs: list[StoredRun], quantity: Quantity) -> tuple[dict[str, Curve], str]:
    """Return one curve for each run, and the caption that says how its parts were combined."""
    # Over all edges, a packet would count once for each hop.
    part, only_last_edges = quantity.series.part, quantity.series.key == "delivered"
    combined, highest = {}, {}
    for run in runs:
        curves = part_curves(run, quantity.series)
        if curves and only_last_edges:
            last_nodes = {path["to"] for path in run.summary["paths"]}
            edges = zip(edge_names(run.summary), run.summary["edges"], strict=True)
            curves = {name: curves[name] for name, edge in edges if edge["to"] in last_nodes}
        if not curves:
            continue
        if quantity.adds_up:
            times, values = zip(*curves.values(), strict=True)
            combined[run.label] = times[0], np.sum(values, axis=0)
        else:  # One part stands for the run, so that no other fills the steps that it lacks.
            highest[run.label] = max(curves, key=lambda name: np.nanmean(curves[name][1]))
            combined[run.label] = curves[highest[run.label]]
    if quantity.adds_up:
        which = " into last nodes" if only_last_edges else ""
        return combined, f"{quantity.caption}, summed over all {part}{which}."
    names = "; ".join(f"{name} in {label}" for label, name in highest.items())
    if len(distinct := set(highest.values())) == 1:
        names = distinct.pop()
    return combined, f"{quantity.caption}, for each run's highest {_SINGULAR[part]}: {names}."
