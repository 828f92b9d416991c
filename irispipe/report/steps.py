"""Groups the samples of a run's timeline into steps, and gives a curve one value for each step."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from irispipe.report.plots import Curve, Floats
from irispipe.report.rates import even_rates
from irispipe.report.runs import StoredRun
from irispipe.report.wording import edge_names, route

MAX_STEPS = 50
CPU_TICK_S = 0.01


@dataclass
class Series:
    """One kind of figure in `timeline.json`."""

    part: Literal["paths", "edges", "nodes", "processes"]
    key: str
    per_step: Literal["rate", "max", "mean"] = "rate"
    """What a step shows: a counter's growth, the highest sample, or the mean over its packets."""
    scale: float = 1.0


def part_curves(run: StoredRun, series: Series) -> dict[str, Curve]:
    """Return the steps' bounds and values, for each path, edge, node or process.

    A step without packets has no mean, so its value is NaN.
    """
    if not run.timeline or series.part not in run.timeline:  # The first release had no paths.
        return {}
    times = np.array(run.timeline["t_s"], float)
    if series.part != "processes":  # Samples taken while the nodes close would dilute rates.
        times = np.minimum(times, run.summary["wall_s"])
    if len(bounds := _step_bounds(run.summary, times.tolist())) < 2:
        return {}
    parts: Any = run.timeline[series.part]
    if series.part == "edges":
        parts = dict(zip(edge_names(run.summary), parts, strict=True))
    elif series.part == "paths":
        parts = dict(zip(map(route, run.summary["paths"]), parts, strict=True))
    curves = {}
    for name, columns in parts.items():
        samples = np.array(columns[series.key], float)
        if series.per_step == "rate":
            samples[0] = 0  # What happened before the first sample belongs to the first step.
        if series.key == "busy_s":
            samples = _backdate(samples, times)
        if series.per_step == "rate":
            jump = _jump(run.summary, series, name)
            values = even_rates(times[bounds], samples[bounds], jump)
            if series.key == "blocked_s":  # In a failed run, a wait can go on past `wall_s`.
                values = np.minimum(values, 1)
        elif series.per_step == "max":
            values = np.maximum.reduceat(samples[1:], bounds[:-1])
        else:
            # The first release has no `timed`, and a packet may be timed a row after its delivery.
            counted = next(columns[it] for it in ("packets", "timed", "delivered") if it in columns)
            packets = np.maximum(np.diff(counted, prepend=0), 1) * ~np.isnan(samples)
            totals, counts = np.nancumsum(samples * packets), np.cumsum(packets)
            totals[0] = counts[0] = 0
            with np.errstate(invalid="ignore"):
                values = np.diff(totals[bounds]) / np.diff(counts[bounds])
        if not np.isnan(values).all():
            curves[name] = times[bounds], values * series.scale
    return curves


def _jump(summary: dict[str, Any], series: Series, name: str) -> float:
    """Return what a counter gains at a time: a packet, a packet's share of its time, or a tick."""
    if series.part != "nodes":
        return CPU_TICK_S if series.part == "processes" else 1
    edges = summary["edges"]
    packets = sum(edge["delivered"] for edge in edges if edge["to"] == name)
    packets = packets or max((edge["sent"] for edge in edges if edge["from"] == name), default=0)
    return float(summary["nodes"][name][series.key] / max(packets, 1))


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
