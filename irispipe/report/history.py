"""Plots of a run's timeline.

One run gets a curve for each of its edges, nodes or processes. A comparison gets one for each run.
The timeline's samples are grouped into steps, and a curve has one value for each step.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from irispipe.report.csv_files import CsvFolder
from irispipe.report.plots import COLOURS, Curve, Floats, SvgPlot, draw_curves, plotting, to_svg
from irispipe.report.runs import StoredRun
from irispipe.report.wording import edge_names


@dataclass
class Quantity:
    title: str
    caption: str
    part: Literal["edges", "nodes", "processes"]
    timeline_key: str
    csv_column: str
    axis_label: str
    scale: float = 1.0
    per_step: Literal["rate", "max", "mean"] = "rate"
    """What a step shows: a counter's growth, the highest sample, or the mean over its packets."""
    adds_up: bool = True
    """Whether a comparison shows the sum over a run's parts, or else the highest."""


MAX_STEPS = 50
_SINGULAR = {"edges": "edge", "nodes": "node", "processes": "process"}
# fmt: off
QUANTITIES = {
    "throughput": Quantity("Throughput", "Packets delivered", "edges", "delivered",
                           "packets_per_s", "Delivered (packets/s)"),
    "depth": Quantity("Queue depth", "Most packets seen waiting", "edges", "depth",
                      "packets", "Waiting (packets)", per_step="max"),
    "edge-latency": Quantity("Edge latency", "Mean time from yield to hook", "edges",
                             "latency_mean_us", "latency_ms", "Latency (ms)", 1e-3,
                             "mean", adds_up=False),
    "drops": Quantity("Drops", "Packets dropped", "edges", "dropped",
                      "packets_per_s", "Dropped (packets/s)"),
    "busy": Quantity("Busy time", "Share of time spent working", "nodes", "busy_s",
                     "percent", "Busy (% of time)", 100, adds_up=False),
    "blocked": Quantity("Blocked time", "Share of time spent waiting on a full edge", "nodes",
                        "blocked_s", "percent", "Blocked (% of time)", 100, adds_up=False),
    "cpu": Quantity("CPU", "Processor time", "processes", "cpu_s",
                    "percent_of_core", "CPU (% of one core)", 100),
    "memory": Quantity("Memory", "Resident memory", "processes", "memory_bytes",
                       "megabytes", "Memory (MB)", 1e-6, "max"),
}
# fmt: on


def history_plots(runs: list[StoredRun], csv_folder: CsvFolder) -> tuple[list[SvgPlot], list[str]]:
    """Return the plots, and the titles of those left out because they were zero throughout."""
    clocks = {run.summary["clock"] for run in runs}
    time_label = "Virtual time (s)" if clocks == {"virtual"} else "Time (s)"
    end_s = max((t_s for run in runs if run.timeline for t_s in run.timeline["t_s"]), default=0)
    plots, flat = [], []
    for name, quantity in QUANTITIES.items():
        if len(runs) == 1:
            owner = _SINGULAR[quantity.part]
            curves, caption = _part_curves(runs[0], quantity), f"{quantity.caption}, by {owner}."
        else:
            owner, (curves, caption) = "run", _run_curves(runs, quantity)
        if not curves:
            continue
        csv = csv_folder.save(
            name,
            (
                {owner: label, "from_s": start, "to_s": end}
                | {quantity.csv_column: None if np.isnan(value) else value}
                for label, (t_s, values) in curves.items()
                for start, end, value in zip(t_s[:-1], t_s[1:], values[1:], strict=True)
            ),
        )
        active = {label: curve for label, curve in curves.items() if np.nanmax(curve[1]) > 0}
        if not active:
            flat.append(quantity.title.lower())
            continue
        # While there are enough colours, curves at zero stay, so that parts keep their colours.
        if len(runs) == 1 and len(curves) > max(len(active), len(COLOURS)):
            curves, caption = active, f"{caption} Those at zero throughout are left out."
        with plotting(10, 2.3) as figure:
            # Fixed margins line the time axes up, from one plot to the next.
            figure.set_layout_engine("none")
            axes = figure.add_axes((0.08, 0.19, 0.64, 0.76))
            draw_curves(axes, curves, drawstyle="steps-pre")
            top = max(np.nanmax(values) for _, values in curves.values())
            axes.set(xlim=(0, end_s), ylim=(-0.02 * top, 1.08 * top))
            axes.set(xlabel=time_label, ylabel=quantity.axis_label)
            plots.append(to_svg(figure, quantity.title, caption, csv))
    return plots, flat


def _run_curves(runs: list[StoredRun], quantity: Quantity) -> tuple[dict[str, Curve], str]:
    """Return one curve for each run, and the caption that says how its parts were combined."""
    # Over all edges, a packet would count once for each hop.
    only_last_edges = quantity.timeline_key == "delivered"
    combined = {}
    for run in runs:
        if not (curves := _part_curves(run, quantity)):
            continue
        if only_last_edges:
            last_nodes = {path["to"] for path in run.summary["paths"]}
            edges = zip(edge_names(run.summary), run.summary["edges"], strict=True)
            curves = {name: curves[name] for name, edge in edges if edge["to"] in last_nodes}
        times, values = zip(*curves.values(), strict=True)
        total = np.nansum(values, axis=0) if quantity.adds_up else np.fmax.reduce(values)
        combined[run.label] = times[0], total
    how = "summed over all" if quantity.adds_up else "the highest of all"
    which = " into last nodes" if only_last_edges else ""
    return combined, f"{quantity.caption}, {how} {quantity.part}{which}."


def _part_curves(run: StoredRun, quantity: Quantity) -> dict[str, Curve]:
    """Each value belongs to the step that ends at its time. The first only repeats the second."""
    if not run.timeline:
        return {}
    times = np.array(run.timeline["t_s"], float)
    if quantity.part != "processes":  # Samples taken while the nodes close would dilute rates.
        times = np.minimum(times, run.summary["wall_s"])
    if len(bounds := _step_bounds(run.summary, times.tolist())) < 2:
        return {}
    t_s = times[bounds]
    parts: Any = run.timeline[quantity.part]
    if quantity.part == "edges":
        parts = dict(zip(edge_names(run.summary), parts, strict=True))
    curves = {}
    for name, series in parts.items():
        samples = np.array(series[quantity.timeline_key], float)
        if quantity.timeline_key == "busy_s":
            samples = _backdate(samples, times)
        samples *= quantity.scale
        if quantity.per_step == "rate":
            values = np.diff(samples[bounds]) / np.diff(t_s)
        elif quantity.per_step == "max":
            values = np.maximum.reduceat(samples[1:], bounds[:-1])
        else:
            packets = np.diff(series["delivered"], prepend=0) * ~np.isnan(samples)
            totals, counts = np.nancumsum(samples * packets), np.cumsum(packets)
            with np.errstate(invalid="ignore"):
                values = np.diff(totals[bounds]) / np.diff(counts[bounds])
        if not np.isnan(values).all():
            curves[name] = t_s, np.concatenate([values[:1], values])
    return curves


def _backdate(busy_s: Floats, t_s: Floats) -> Floats:
    """A hook's time is counted when it returns. Move any excess over 100% to earlier samples."""
    return np.maximum.accumulate((busy_s - t_s)[::-1])[::-1] + t_s


def _step_bounds(summary: dict[str, Any], t_s: list[float]) -> list[int]:
    """Return the samples that cut a timeline into steps long enough for a meaningful rate."""
    if not t_s or t_s[-1] <= t_s[0]:
        return []
    shortest_s = (t_s[-1] - t_s[0]) / MAX_STEPS
    if summary["clock"] == "real":
        # CPU time comes in ticks of 10 ms, and other hosts' counters twice a second.
        hosts = {node["host"] for node in summary["nodes"].values()}
        shortest_s = max(shortest_s, 0.1 if len(hosts) == 1 else 2.0)
    bounds = [0]
    for index, at_s in enumerate(t_s):
        if min(at_s - t_s[bounds[-1]], 2 * (t_s[-1] - at_s)) >= shortest_s:
            bounds.append(index)
    return [*bounds, len(t_s) - 1]
