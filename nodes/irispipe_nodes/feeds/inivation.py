"""iniVation's cameras, through dv-processing."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from irispipe import InputError, require_extra
from irispipe_nodes.dvs.formats.decoder import inivation_imu
from irispipe_nodes.feeds.datagrams import events_of
from irispipe_nodes.feeds.drivers import CameraSettings, open_error, unplugged_error
from irispipe_nodes.feeds.source import Items

POLL_S = 0.0002
_READINGS = [sensor + axis for sensor in ("accelerometer", "gyroscope") for axis in "XYZ"]


def _library() -> Any:
    return require_extra("dv_processing", "inivation", "An iniVation camera").io.camera


class Inivation:
    problem: str | None = None

    def __init__(self, descriptor: Any) -> None:
        self._descriptor = descriptor
        self.model = f"iniVation {descriptor.cameraModel.name}"
        self.serial: str = descriptor.serialNumber

    @classmethod
    def attached(cls) -> list["Inivation"]:
        return [cls(descriptor) for descriptor in _library().discover()]

    def size(self, settings: CameraSettings) -> tuple[int, int]:
        width, height = self._open(settings).getEventResolution()
        return width, height

    def stream(self, settings: CameraSettings, results: dict[str, Any]) -> Items:
        camera = self._open(settings)
        size = tuple(camera.getEventResolution())
        results["unseen"] = "the least delay, and what the camera or dv-processing dropped"
        has_imu = camera.isImuStreamAvailable()
        while True:
            running = camera.isRunning()
            try:
                store = camera.getNextEventBatch()
                samples = camera.getNextImuBatch() if has_imu else None
            except RuntimeError as error:
                raise unplugged_error(self, error) from None
            if samples and settings.imu:
                rows = [[getattr(sample, name) for name in _READINGS] for sample in samples]
                yield inivation_imu(np.array([s.timestamp for s in samples]), np.array(rows))
            if store is not None and not store.isEmpty():
                records = store.numpy()
                t, x, y, p = (records[name] for name in ("timestamp", "x", "y", "polarity"))
                yield events_of(t, x, y, p, size)
            elif not running:
                raise unplugged_error(self, "it is no longer connected")
            else:
                time.sleep(POLL_S)
                yield None

    def _open(self, settings: CameraSettings) -> Any:
        """Return the camera, open and configured. It closes when its last reference is gone."""
        if settings.rate_limit_hz:
            raise InputError(
                "dv-processing has no rate limit. Use `region`, `biases` or dvs.refractory.",
                setting="rate_limit_hz",
            )
        try:
            camera = _library().open(self._descriptor)
        except (RuntimeError, IndexError, ValueError) as error:
            raise open_error(self, error) from None
        settings.check_region(*camera.getEventResolution())
        settings.set_biases(_bias_setters(camera))
        camera.setTimeInterval(timedelta(microseconds=settings.interval_us))
        if settings.region:
            camera.setCropArea(settings.region)
        if hasattr(camera, "setFramesRunning"):  # Frames are unused, and taking them adds noise.
            camera.setFramesRunning(False)
        return camera


def _bias_setters(camera: Any) -> dict[str, Callable[..., Any]]:
    library = _library()
    if hasattr(camera, "setContrastThresholdOn"):
        return {"on": camera.setContrastThresholdOn, "off": camera.setContrastThresholdOff}
    if hasattr(camera, "setBias"):
        names, setter = library.DVS128.Bias, camera.setBias
    elif hasattr(camera, "getSensorModel"):
        sensor = camera.getSensorModel().name
        family = "CDavis" if sensor == "CDAVIS" else "Davis240" if "240" in sensor else "Davis346"
        names = getattr(library.DAVIS, f"{family}BiasCF")
        setter = getattr(camera, f"set{family}BiasCoarseFine")
    else:
        return {}
    return {name.lower(): partial(setter, bias) for name, bias in names.__members__.items()}
