"""`dvs.camera`: an attached event camera."""

from collections.abc import Mapping
from typing import Literal

from irispipe import Duration, Facts, InputError, setting
from irispipe_nodes.dvs.events import Events, whole_us
from irispipe_nodes.dvs.imu import Imu
from irispipe_nodes.feeds.drivers import PERMISSIONS, AttachedCamera, CameraSettings, open_error
from irispipe_nodes.feeds.inivation import Inivation
from irispipe_nodes.feeds.prophesee import Prophesee
from irispipe_nodes.feeds.source import Items, LiveSource

Maker = Literal["inivation", "prophesee"]
MAKERS: dict[str, type[Inivation | Prophesee]] = {"inivation": Inivation, "prophesee": Prophesee}


def attached(maker: Maker | None = None) -> tuple[list[tuple[str, AttachedCamera]], list[str]]:
    """Return the cameras with their makers, and the errors of drivers that couldn't search."""
    found: list[tuple[str, AttachedCamera]] = []
    problems = []
    for name in [maker] if maker else MAKERS:
        try:
            found += [(name, device) for device in MAKERS[name].attached()]
        except InputError as error:
            problems.append(str(error))
        except RuntimeError as error:
            problems.append(f"The {name} driver could not search USB: {error}.")
    return found, problems


class Camera(LiveSource):
    """An iniVation or Prophesee camera. It needs the `inivation` or the `prophesee` extra.

    Only iniVation's cameras send IMU samples. The results record the settings.
    """

    outputs = {"events": Events, "imu": Imu}
    losses = {
        "driver_overflows": "The driver's buffer overflowed (times: {:,}), and events were lost. "
        "Give this node a process of its own, or set `rate_limit_hz`.",
        "driver_dropped_packets": "The driver dropped {:,} of the camera's packets.",
    }

    maker: Maker | None = setting(None, "Whose driver to use. Default: whichever finds a camera.")
    serial: str | None = setting(None, "As `irispipe cameras` lists it. Default: the only camera.")
    biases: dict[str, int | tuple[int, int]] = setting({}, "By name; a DAVIS takes [coarse, fine].")
    region: tuple[int, int, int, int] | None = setting(
        None, "[x, y, width, height] of the pixels to use. Coordinates stay the whole sensor's."
    )
    rate_limit_hz: int | None = setting(
        None, "Most events a second; the sensor drops the rest. Prophesee only.", ge=5000, le=10**9
    )
    interval: Duration = setting("1ms", "How long the driver gathers events into a batch.")

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        if self.interval > 10**9:
            raise InputError("must be at most 1s", setting="interval")
        if self.interval * 2 > self.silence:
            raise InputError("must be at least twice `interval`", setting="silence")
        return super().check(upstream)

    def size(self) -> tuple[int, int]:
        maker, device = self._find()
        if maker != "inivation" and "imu" in self.context.connected:
            raise InputError(f"the {device.model} sends no IMU samples. Disconnect `imu`.")
        return device.size(self._camera_settings())

    def start(self) -> None:
        super().start()
        maker, self._device = self._find()
        self.results.update(
            model=self._device.model,
            serial=self._device.serial,
            biases=dict(self.biases),
            region=self.region,
            rate_limit_hz=self.rate_limit_hz,
            interval_us=self.interval // 1000,
        )
        self.results.update(dict.fromkeys(self.losses, 0 if maker == "prophesee" else None))

    def receive(self) -> Items:
        return self._device.stream(self._camera_settings(), self.results)

    def _camera_settings(self) -> CameraSettings:
        interval_us, imu = whole_us(self.interval, "interval"), "imu" in self.context.connected
        biases = {name.lower(): value for name, value in self.biases.items()}
        return CameraSettings(biases, self.region, self.rate_limit_hz, interval_us, imu)

    def _find(self) -> tuple[str, AttachedCamera]:
        found, problems = attached(self.maker)
        if not found:
            raise InputError(" ".join(["no camera was found.", PERMISSIONS, *problems]))
        chosen = [pair for pair in found if self.serial in (None, pair[1].serial)]
        if len(chosen) != 1:
            cameras = ", ".join(f"{device.serial!r} ({device.model})" for _, device in found)
            raise InputError(f"choose one of the attached cameras: {cameras}", setting="serial")
        if (device := chosen[0][1]).problem:
            raise open_error(device, device.problem)
        return chosen[0]
