"""`dvs.file`: a recording as a source."""

from typing import Any

from irispipe import Facts, InputError, InputFile, Source, Yields, setting
from irispipe_nodes.dvs.events import LARGEST_SIDE, Events
from irispipe_nodes.dvs.pacing import paced
from irispipe_nodes.dvs.recording import PACKET_SIZE, Recording
from irispipe_nodes.recordings.decoder import TimeUnit

LONGEST_WAIT_S = 600


class EventFile(Source):
    """Plays a recording: text or CSV with one event a line, or a `.npy` array.

    It is read through once before the run, to find its faults and its size. The results list what
    had to be assumed.
    """

    outputs = {"events": Events}
    blocking = True

    path: InputFile = setting(..., "The recording.")
    width: int | None = setting(
        None, "Sensor width. Default: from the file.", ge=1, le=LARGEST_SIDE
    )
    height: int | None = setting(None, "Sensor height, likewise.", ge=1, le=LARGEST_SIDE)
    columns: str | None = setting(
        None, 'Order of the columns, such as "x,y,p,t"; "-" skips one. Default: from the file.'
    )
    time_unit: TimeUnit | None = setting(None, "Unit of the times. Default: from the file.")
    packet_size: int = setting(PACKET_SIZE, "Most events in a packet.", ge=1)

    def check(self, upstream: Facts) -> Facts:
        recording = self._open(self.width, self.height)
        (width, height), contents = recording.size, recording.contents
        if (pace := self.pace()) and contents.silence_us / 1e6 / pace > LONGEST_WAIT_S:
            raise InputError(
                f"time jumps ahead by {contents.silence_us / 1e6:,.0f} s in {self.path}, and "
                'playing it would wait that out. Use "max", or correct the times.',
                setting="speed",
            )
        about = {
            "format": recording.decoder.format,
            "assumed": recording.assumed,
            "warnings": recording.warnings,
            "steps_back": contents.steps_back,
            "lag_us": contents.lag_us,
        }
        return {"width": width, "height": height, "recording": about}

    def start(self) -> None:
        facts = self.context.facts or self.check({})
        about: dict[str, Any] = dict(facts["recording"])
        self._recording = self._open(facts["width"], facts["height"])
        self._recording.decoder.compile_kernels()
        for warning in about.pop("warnings"):
            self.warn(f"{self.path.name}: {warning}")
        self.results.update(about, width=facts["width"], height=facts["height"], events=0)
        # Progress stays behind by the file's own disorder, so that no event is late.
        self.hold_ns = about["lag_us"] * 1000

    def generate(self) -> Yields:
        for part in paced(self._recording.packets(self.packet_size), self.pace(), self.hold_ns):
            self.share_done = self._recording.share_done
            yield part
            if isinstance(part, Events):
                self.results["events"] += len(part)

    def _open(self, width: int | None, height: int | None) -> Recording:
        return Recording(
            self.path, width=width, height=height, columns=self.columns, time_unit=self.time_unit
        )
