"""Simulated recordings of a camera that turns inside a mosaic of photographs.

The photographs come with scikit-image and scikit-learn. Scenes from 100 up were used to choose the
model's constants. Those below, which are scored, share no photograph and no motion with them.
"""

import hashlib
import inspect
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from irispipe_nodes.dvs import motion, pixels, scene, simulator
from irispipe_nodes.dvs.calibration import Calibration
from irispipe_nodes.dvs.events import Events

SCORED = (
    *(files("skimage.data") / name for name in ("astronaut.png", "chelsea.png", "gravel.png")),
    files("skimage.data") / "motorcycle_left.png",
    *(files("sklearn.datasets.images") / name for name in ("china.jpg", "flower.jpg")),
)
TUNING = tuple(
    files("skimage.data") / name
    for name in ("camera.png", "coffee.png", "brick.png", "rocket.jpg", "coins.png", "grass.png")
)
CACHE = Path(tempfile.gettempdir()) / "irispipe-ivm-scenes"


@dataclass(frozen=True)
class Clip:
    """The sensor has the simulator's default noise. 62° across 240 pixels is f = 200."""

    seed: int
    peak_deg_s: float
    size: tuple[int, int] = (240, 180)
    degrees: float = 62
    seconds: float = 1.7

    @property
    def lens(self):
        return Calibration.from_field_of_view(self.degrees, *self.size)

    def scene(self):
        random, side = np.random.default_rng([self.seed, 0]), round(self.size[0] * 16 / 15)
        photographs = TUNING if self.seed >= 100 else SCORED
        tiles = []
        for choice in random.permutation(9) % len(photographs):
            picture = Image.fromarray(scene.read_photograph(photographs[choice]))
            tile = ImageOps.fit(picture, (side, side), centering=tuple(random.random(2)))
            tiles.append(np.rot90(np.asarray(tile), random.integers(4)))
        gray = np.block([tiles[:3], tiles[3:6], tiles[6:]]).clip(0, 1)
        texture = np.log(gray + np.float32(scene.BLACK_LEVEL))
        return scene.Scene(texture, tuple(random.random(2) * 3 * side), self.lens, self.size)

    def record(self):
        """Return the events, and the truth as rows of `t_s wx wy wz qx qy qz qw`."""
        sources = "".join(map(inspect.getsource, (motion, pixels, scene, simulator.film, Clip)))
        path = CACHE / f"{hashlib.sha256(f'{self}{sources}'.encode()).hexdigest()[:16]}.npz"
        if not path.exists():
            random = np.random.default_rng([self.seed, 1])
            turning = motion.shaking(self.peak_deg_s, self.seconds, random)
            duration_us = round(self.seconds * 1e6)
            stream = simulator.film(self.scene(), turning, pixels.PixelModel(), duration_us, random)
            events, truth = simulator.gather(stream)
            truth[:, 0] /= 1e6
            CACHE.mkdir(exist_ok=True)
            np.savez(CACHE / "draft.npz", truth=truth, **{n: getattr(events, n) for n in "txyp"})
            (CACHE / "draft.npz").replace(path)
        with np.load(path) as saved:
            return Events(*(saved[name] for name in "txyp"), *self.size), saved["truth"]
