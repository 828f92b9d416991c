"""What `dvs.camera` needs of a camera's driver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from irispipe import InputError
from irispipe_nodes.feeds.source import Items

PERMISSIONS = (
    "Check the cable, and that no other program has the camera open. On Linux, USB permissions "
    "must let you use it: install its maker's udev rules, and plug it in again."
)


@dataclass(frozen=True)
class CameraSettings:
    """What `dvs.camera` asks of the driver. None keeps the driver's default."""

    biases: Mapping[str, int | tuple[int, int]]
    region: tuple[int, int, int, int] | None
    rate_limit_hz: int | None
    interval_us: int
    imu: bool

    def check_region(self, width: int, height: int) -> None:
        x, y, across, down = self.region or (0, 0, width, height)
        if not (0 <= x < x + across <= width and 0 <= y < y + down <= height):
            raise InputError(
                f"must be [x, y, width, height] within the {width}×{height} sensor",
                setting="region",
            )

    def set_biases(self, setters: Mapping[str, Callable[..., Any]]) -> None:
        for name, value in self.biases.items():
            if name not in setters:
                known = ", ".join(setters) or "none that can be set"
                raise InputError(f"no bias is called {name!r}. It has: {known}.", setting="biases")
            try:
                setters[name](*value if isinstance(value, tuple) else [value])
            except (TypeError, ValueError, IndexError, OverflowError, RuntimeError):
                raise InputError(
                    f"{name} can't be {value}. A DAVIS takes [coarse, fine], and other cameras one "
                    "number, within the range that the maker gives.",
                    setting="biases",
                ) from None


class AttachedCamera(Protocol):
    """An attached camera, not yet open."""

    model: str
    serial: str
    problem: str | None

    def size(self, settings: CameraSettings) -> tuple[int, int]:
        """Return the sensor's size, or raise `InputError` if a setting doesn't suit the camera."""

    def stream(self, settings: CameraSettings, results: dict[str, Any]) -> Items:
        """Open the camera, and yield what it sends."""


def unplugged_error(device: AttachedCamera, reason: object) -> ConnectionError:
    return ConnectionError(f"{device.model} {device.serial} stopped: {reason}. Check its cable.")


def open_error(device: AttachedCamera, reason: object) -> InputError:
    return InputError(f"can't open {device.model} {device.serial}: {reason}. {PERMISSIONS}")
