"""How hard a run's nodes and edges worked, over all of it or between two of its summaries."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Load:
    rates_hz: list[float | None]
    """The packets that each edge delivered per second."""
    busy: dict[str, float | None]
    blocked: dict[str, float | None]


def measure_load(summary: dict[str, Any], before: dict[str, Any] | None = None) -> Load:
    """Return the load since the summary `before`, or since the start. With no time, it is None."""
    seconds = summary["wall_s"] - (before["wall_s"] if before else 0)

    def rate(part: str, item: int | str, key: str) -> float | None:
        gain = summary[part][item][key] - (before[part][item][key] if before else 0)
        return gain / seconds if seconds > 0 else None

    def shares(key: str) -> dict[str, float | None]:
        # A step is counted when it ends, so a short interval can seem over 100% busy.
        rates = {name: rate("nodes", name, key) for name in summary["nodes"]}
        return {name: share and min(share, 1.0) for name, share in rates.items()}

    rates_hz = [rate("edges", index, "delivered") for index in range(len(summary["edges"]))]
    return Load(rates_hz, shares("busy_s"), shares("blocked_s"))
