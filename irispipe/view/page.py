"""The live page. The launcher takes readings, and the server's thread turns them into HTML."""

import math
import time
from collections import deque
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import trio
from PIL import Image

from irispipe.launch.live import Live
from irispipe.report import wording
from irispipe.report.diagram import draw_graph
from irispipe.report.outputs import encode_picture
from irispipe.report.page import render, templates
from irispipe.view.reading import Reading, take_reading
from irispipe.view.server import Pages

PERIOD_S = 0.25
READING_PERIOD_S = 1.0
REMEMBERED = 60
PATIENCE_S = 3.0
"""With no request for this long, nobody is looking, and no readings are taken."""


class LivePage:
    def __init__(self, title: str) -> None:
        self._title = title
        self._asked_s = -math.inf
        # The launcher replaces these whole and the server only reads them, so there is no lock.
        self._latest: tuple[Reading, list[list[float | None]]] | None = None
        self._previews: dict[str, dict[str, Any]] = {}
        self._rendered: dict[str, tuple[object, bytes]] = {}
        # Compiled and loaded now, so that the first request takes less of a core from the run.
        for name in ("view", "frame", "figures", "diagram", "previews", "parts"):
            templates("irispipe.view").get_template(f"{name}.html")
        Image.preinit()

    def pages(self) -> Pages:
        return {
            "/": ("text/html", lambda: render("irispipe.view", "view.html", title=self._title)),
            "/view.js": ("text/javascript", files("irispipe.view").joinpath("view.js").read_bytes),
            "/figures": ("text/html", self._figures),
            "/previews": ("text/html", self._show_previews),
        }

    async def watch(self, live: Live) -> None:
        await live.began.wait()
        history: deque[list[float | None]] = deque(maxlen=REMEMBERED)
        reading, due_s = None, 0.0
        while True:
            await trio.sleep(PERIOD_S)
            now_s = time.monotonic()
            if now_s - self._asked_s > PATIENCE_S:
                history.clear()
                reading = self._latest = None
                continue
            self._previews = dict(live.previews)
            if now_s >= due_s:
                due_s = now_s + READING_PERIOD_S - PERIOD_S / 2
                reading = take_reading(live, reading)
                history.append([*reading.load.rates_hz, *reading.depths, *reading.latencies_us])
                self._latest = reading, list(history)

    def _figures(self) -> bytes:
        self._asked_s = time.monotonic()
        latest = self._latest
        if latest is None:
            return b""
        if self._rendered.get("figures", (None,))[0] is not latest:
            self._rendered["figures"] = latest, _render_figures(*latest)
        return self._rendered["figures"][1]

    def _show_previews(self) -> bytes:
        previews = self._previews
        if self._rendered.get("previews", (None,))[0] is not previews:
            self._rendered["previews"] = previews, _render_previews(previews)
        return self._rendered["previews"][1]


def _render_figures(reading: Reading, history: list[list[float | None]]) -> bytes:
    summary = reading.summary
    series = list(zip(*history, strict=True))
    count = len(summary["edges"])
    depths = zip(series[count : 2 * count], summary["edges"], strict=True)
    return render(
        "irispipe.view",
        "figures.html",
        run=summary,
        reading=reading,
        graph=draw_graph(summary, reading.load, reading.depths),
        rate_trends=[_trend(values) for values in series[:count]],
        depth_trends=[_trend(values, edge["capacity"] or 0) for values, edge in depths],
        latency_trends=[_trend(values) for values in series[2 * count :]],
        wording=wording,
    )


def _trend(values: Sequence[float | None], top: float = 0) -> str:
    """The points of a sparkline in a box 120 by 18, from zero up to `top` or the highest value."""
    top = max(top, *(value or 0 for value in values)) or 1
    return " ".join(
        f"{120 - 2 * age},{17 - 16 * value / top:.1f}"
        for age, value in enumerate(reversed(values))
        if value is not None
    )


def _render_previews(previews: dict[str, dict[str, Any]]) -> bytes:
    pictures = {
        name: encode_picture(Image.fromarray(preview["pixels"]), effort=1)
        for name, preview in previews.items()
        if "pixels" in preview
    }
    values = {name: each["values"] for name, each in previews.items() if each.get("values")}
    return render("irispipe.view", "previews.html", pictures=pictures, values=values)
