"""The model's maps as pictures, after the paper's Figure 3."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from irispipe_nodes.ivm.rotation import Rotation
from irispipe_nodes.ivm.tracker import Tracker

Pixels = NDArray[np.uint8]


def _by_hue(
    x: NDArray[np.floating], y: NDArray[np.floating], half: float, saturation: int = 255
) -> Pixels:
    """Show direction by hue, with right as red, and length by brightness, with `half` as half."""
    length = np.sqrt(x * x + y * y)
    hue = (np.arctan2(y, x) * (128 / np.pi)).astype(np.int16).astype(np.uint8)
    value = (255 * length / (length + half)).astype(np.uint8)
    bands = [Image.fromarray(band) for band in (hue, np.full_like(hue, saturation), value)]
    return np.asarray(Image.merge("HSV", bands).convert("RGB"))


def intensity(tracker: Tracker, rotation: Rotation) -> Pixels:
    """I in gray, spanning four standard deviations each way, and at least one threshold."""
    image = tracker.intensity
    image -= image.mean()
    gray = 128 + image * (128 / max(4 * float(image.std()), 1))
    return np.asarray(gray.clip(0, 255), np.uint8)


def gradient(tracker: Tracker, rotation: Rotation) -> Pixels:
    """G = ∇I, at half brightness for half a threshold per pixel."""
    down, across = (np.gradient(tracker.intensity, axis=axis) for axis in (0, 1))
    return _by_hue(across, down, half=0.5)


def flow(tracker: Tracker, rotation: Rotation) -> Pixels:
    """F = Bω, at half brightness for a quarter of the width per second, and pale if untrusted."""
    omega = [rotation.wx, rotation.wy, rotation.wz]
    x, y = np.einsum("ijyx,j->iyx", tracker.basis, omega).astype(np.float32)
    return _by_hue(x, y, half=x.shape[1] / 4, saturation=255 if rotation.trusted else 48)


PAINTERS = {"intensity": intensity, "flow": flow, "gradient": gradient}
