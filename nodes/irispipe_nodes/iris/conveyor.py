"""`dvs.conveyor`: labelled images that slide past a simulated event camera."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from irispipe import Duration, Facts, InputError, Progress, Source, Yields, setting
from irispipe_nodes.datasets.dataset import Dataset
from irispipe_nodes.datasets.loading import Split
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.motion import matrix
from irispipe_nodes.dvs.pixels import Frame, PixelArray, PixelModel
from irispipe_nodes.dvs.playing.pacing import paced
from irispipe_nodes.dvs.scene import Scene
from irispipe_nodes.iris.firings import Labels
from irispipe_nodes.iris.sources import ClassNames, DataPath, load_selection

FIELD_OF_VIEW = 10
"""Degrees: narrow, so that turning the camera is nearly the same as sliding the view."""
BLACK_LEVEL = 0.2
"""The share of white that black reflects."""
SWAY = 0.08
"""How far the view moves up and down, as a share of its height, so that horizontal edges show."""


def pan(
    data: Dataset, side: int, period_us: int, model: PixelModel, random: np.random.Generator
) -> Iterator[tuple[int, Events]]:
    """Yield each step's end and its events. Image k is in the centre after k + 1 periods."""
    camera = Calibration.from_field_of_view(FIELD_OF_VIEW, side, side)
    steps, pixels = min(side, period_us), None
    shares = np.arange(steps + 1) / steps
    views = [
        _rotation(side * (share - 0.5) / camera.fx, SWAY * side * sway / camera.fx)
        for share, sway in zip(shares, np.sin(2 * np.pi * shares), strict=True)
    ]
    leaving = black = _tile(np.zeros((1, 1)), side)
    for index in range(len(data.images) + 1):
        coming = _tile(data.images[index] / data.white, side) if index < len(data.images) else black
        texture = np.block([[leaving, coming], [black[: side // 4], black[: side // 4]]])
        scene = Scene(texture, (side - 0.5, (side - 1) / 2), camera, (side, side))
        pixels = pixels or PixelArray(scene.view(views[0]), model, random)
        for step in range(1, steps + 1):
            t_us = index * period_us + period_us * step // steps
            yield t_us, pixels.expose(scene.view(views[step]), t_us)
        leaving = coming


def _rotation(yaw: float, pitch: float) -> NDArray[np.float64]:
    quaternion = np.array([math.tan(pitch / 2), math.tan(yaw / 2), 0, 1])
    return matrix(quaternion / np.linalg.norm(quaternion))


def _tile(gray: NDArray[np.float64], side: int) -> Frame:
    """Return log intensity: the image centred on a black square, and shrunk if it is larger."""
    image, square = Image.fromarray(gray.astype(np.float32)), Image.new("F", (side, side))
    image.thumbnail((side, side), Image.Resampling.BOX)
    square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
    return np.asarray(np.log(np.asarray(square) * (1 - BLACK_LEVEL) + BLACK_LEVEL), np.float32)


class Conveyor(Source):
    """A simulated event camera that pans along a row of labelled images, such as MNIST's digits.

    `cues` gives each image's class at the moment when it is in the centre of the view.
    """

    outputs = {"events": Events, "cues": Labels}
    hold_ns = 0

    data: DataPath = setting(doc="Labelled images, as for iris.emitter.")
    split: Split = setting("test", "Which part to show, of data that has both.")
    classes: ClassNames = setting([], "Show only these classes, by name or number.")
    skip: int = setting(0, "Leave out this many images at the start.", ge=0)
    count: int | None = setting(None, "Stop after this many images.", gt=0)
    side: int = setting(32, "The sensor's width and height in pixels.", ge=8, le=1024)
    period: Duration = setting("100ms", "Time from one image to the next.", ge=10**6, le=60 * 10**9)
    threshold: float = setting(PixelModel.threshold, "Change of log intensity per event.", ge=0.01)
    noise_hz: float = setting(
        PixelModel.noise_hz, "Random events per pixel a second.", ge=0, le=1e3
    )
    seed: int = setting(0, "Chooses the pixels' mismatch and noise.", ge=0)

    def _load(self) -> Dataset:
        data = load_selection(self.data, self.split, self.classes)
        if self.skip >= len(data.labels):
            raise InputError(f"the data has only {len(data.labels):,} images", setting="skip")
        rows = slice(self.skip, self.count and self.skip + self.count)
        return Dataset(data.images[rows], data.white, data.labels[rows], data.classes)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        camera = Calibration.from_field_of_view(FIELD_OF_VIEW, self.side, self.side)
        classes = [list(category) for category in self._load().classes]
        return {"width": self.side, "height": self.side, "classes": classes, **camera.to_facts()}

    def start(self) -> None:
        self._data = self._load()
        next(self._pan())  # This compiles the kernels before the run's clock starts.

    def _pan(self) -> Iterator[tuple[int, Events]]:
        model = PixelModel(self.threshold, noise_hz=self.noise_hz)
        random = np.random.default_rng(self.seed)
        return pan(self._data, self.side, self.period // 1000, model, random)

    def generate(self) -> Yields:
        period_us, labels, pace = self.period // 1000, self._data.labels, self.pace()
        self.results.update(events=0, images=0)
        parts = []
        for t_us, events in self._pan():
            parts.append(events)
            shown, since_us = divmod(t_us, period_us)
            if since_us and not pace:
                continue
            events, parts = Events.merge(parts), []
            self.results["events"] += len(events)
            yield from paced(events.split(2**20), pace, self.hold_ns)
            if not since_us and shown <= len(labels):
                yield Labels.from_rows([(t_us * 1000, shown - 1, labels[shown - 1])])
                self.results["images"], self.share_done = shown, shown / len(labels)
            yield Progress(t_us * 1000)
