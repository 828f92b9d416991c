"""Cameras with Prophesee's sensors, through neuromorphic-drivers."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from irispipe import Gap, InputError, require_extra
from irispipe_nodes.dvs.events import Events
from irispipe_nodes.dvs.selection import within
from irispipe_nodes.feeds.datagrams import events_of
from irispipe_nodes.feeds.drivers import CameraSettings, open_error, unplugged_error
from irispipe_nodes.feeds.source import WAIT_S, Items

RING_BYTES = 2**25
"""The driver's default ring of 512 MiB would hide a backlog of many seconds."""
LIMITER_PERIOD_US = 200
_DROPPED = "driver_dropped_packets"


def _library() -> Any:
    return require_extra("neuromorphic_drivers", "prophesee", "A Prophesee camera")


class Prophesee:
    def __init__(self, listed: Any) -> None:
        self.model: str = listed.name.value
        self.serial: str = listed.serial or ""
        self.problem: str | None = listed.error
        self._kind = getattr(_library(), listed.name.name.lower())
        self._size: tuple[int, int] = self._kind.Properties.width, self._kind.Properties.height

    @classmethod
    def attached(cls) -> list["Prophesee"]:
        listed = _library().list_devices()
        return [cls(device) for device in listed if not device.name.name.startswith("INIVATION")]

    def size(self, settings: CameraSettings) -> tuple[int, int]:
        self._configuration(settings)
        return self._size

    def stream(self, settings: CameraSettings, results: dict[str, Any]) -> Items:
        configuration = self._configuration(settings)
        ring = self._kind.RingConfiguration()
        ring.ring_length = RING_BYTES // ring.buffer_length
        results.update(biases=asdict(configuration.biases), most_driver_backlog=0)
        results["unseen"] = "the least delay, and what the camera or its rate limit dropped"
        try:
            opened = _library().open(
                configuration, WAIT_S, serial=self.serial or None, ring_configuration=ring
            )
        except RuntimeError as error:
            raise open_error(self, error) from None
        try:
            with opened as device:
                _check_bounds(settings, asdict(device.biases_bounds()))
                for status, packet in device:
                    due_s = time.monotonic() + settings.interval_us / 1e6
                    if status.ring and status.ring.dropped_packets > results[_DROPPED]:
                        results[_DROPPED] = status.ring.dropped_packets  # A running total.
                        yield Gap()
                    if packet is not None:
                        yield from _unpack(packet, self._size, settings, results)
                    backlog = status.ring.backlog if status.ring else 0
                    results["most_driver_backlog"] = max(results["most_driver_backlog"], backlog)
                    if not backlog:  # The next read gathers all that comes meanwhile.
                        time.sleep(max(due_s - time.monotonic(), 0))
                    yield None
        except RuntimeError as error:
            raise unplugged_error(self, error) from None

    def _configuration(self, settings: CameraSettings) -> Any:
        kind = self._kind
        configuration, width, height = kind.Configuration(), *self._size
        settings.check_region(width, height)
        biases = configuration.biases
        settings.set_biases({name: partial(_set_bias, biases, name) for name in asdict(biases)})
        if settings.rate_limit_hz:
            if not hasattr(kind, "RateLimiter"):
                raise InputError(f"the {self.model} has no rate limit", setting="rate_limit_hz")
            most = settings.rate_limit_hz * LIMITER_PERIOD_US // 10**6
            configuration.rate_limiter = kind.RateLimiter(LIMITER_PERIOD_US, most)
        if settings.region and hasattr(configuration, "x_mask"):
            x, y, across, down = settings.region
            mask = _library().RowColumnMask(width, height, set=True)
            # The library draws the mask's rows bottom-up and gives events top-down. Opening the
            # rows both ways is right in either case, and `_unpack` drops the surplus.
            mask.clear_rectangle(x, y, across, down)
            mask.clear_rectangle(x, height - y - down, across, down)
            configuration.x_mask, configuration.y_mask = mask.x_mask(), mask.y_mask()
        return configuration


def _set_bias(biases: Any, name: str, value: int) -> None:
    setattr(biases, name, value)
    biases.serialize()  # It raises if the value doesn't fit the bias's type.


def _check_bounds(settings: CameraSettings, bounds: dict[str, dict[str, int]]) -> None:
    """Refuse a bias that is out of range. Only an open camera reports the ranges."""
    for name, value in settings.biases.items():
        least, most = bounds[name]["minimum"], bounds[name]["maximum"]
        if value not in range(least, most + 1):
            raise InputError(
                f"{name} must be from {least} to {most} on this camera, not {value}",
                setting="biases",
            )


def _unpack(
    packet: Any, size: tuple[int, int], settings: CameraSettings, results: dict[str, Any]
) -> Iterator[Events | Gap]:
    records, overflows = packet.polarity_events, packet.polarity_events_overflow_indices
    cuts = [] if overflows is None else overflows.tolist()
    results["driver_overflows"] += len(cuts)
    for index, part in enumerate(np.split(np.zeros(0) if records is None else records, cuts)):
        if index:
            yield Gap()
        if len(part):
            t, x, y, p = (part[name] for name in part.dtype.names or ())
            events = events_of(t, x, y, p, size)
            yield within(events, *settings.region) if settings.region else events
