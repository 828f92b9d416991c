"""`sink.video`: pictures as an MP4 file."""

from collections.abc import Mapping
from pathlib import Path

from irispipe import Facts, InputError, setting
from irispipe_nodes.picture import Picture
from irispipe_nodes.sinks.mp4 import Mp4Writer, import_av
from irispipe_nodes.sinks.pictures import PictureSink

SLOWEST_HZ, FASTEST_HZ = 1, 120
LARGEST_SIDE = 8192


class VideoSink(PictureSink):
    """Writes pictures, or payloads that have a `picture()` method, as H.264 in an MP4 file.

    Each picture is one frame. It needs the `video` extra. The coding is lossy: for exact pixels,
    use `sink.png`.
    """

    default_suffix = ".mp4"

    path: Path | None = setting(None, "The file, in the run's folder. Default: `NODE.mp4`.")
    frame_rate: float | None = setting(
        None,
        f"Frames a second, from {SLOWEST_HZ} to {FASTEST_HZ}. "
        "Default: real time, by the first two pictures, within those limits.",
        ge=SLOWEST_HZ,
        le=FASTEST_HZ,
    )
    scale: int = setting(
        2, "Enlargement. At 1, the colours of neighbouring pixels run together.", ge=1, le=32
    )

    _first: Picture | None = None
    _writer: Mp4Writer | None = None

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        import_av()
        if self.path and self.path.suffix.lower() != ".mp4":
            raise InputError("the video is an MP4 file; end its name in .mp4", setting="path")
        return super().check(upstream)

    def start(self) -> None:
        super().start()
        import_av()
        self._file = self.create(self.destination())

    def write(self, picture: Picture) -> None:
        if self._first is None:
            if max(picture.pixels.shape[:2]) * self.scale > LARGEST_SIDE:
                raise InputError(
                    f"frames would be over {LARGEST_SIDE} pixels a side. Lower `scale`."
                )
            self._first = picture  # It waits for the second, which gives the frame rate.
            return
        if (shape := picture.pixels.shape[:2]) != (first := self._first.pixels.shape[:2]):
            raise InputError(f"the pictures' shape changed from {first} to {shape}. Use sink.png.")
        self._writer = self._writer or self._begin(self._first, picture.t_us - self._first.t_us)
        self._writer.write(picture.pixels)

    def close(self) -> None:
        if self._first is None:
            self.warn(f"No picture came, so there is no {self.destination()}.")
            return
        (self._writer or self._begin(self._first, 10**6)).close()

    def _begin(self, first: Picture, interval_us: int) -> Mp4Writer:
        real_time_hz = min(max(1e6 / max(interval_us, 1), SLOWEST_HZ), FASTEST_HZ)
        self.results["frame_rate"] = rate_hz = self.frame_rate or real_time_hz
        height, width = first.pixels.shape[:2]
        writer = Mp4Writer(self._file, width, height, self.scale, rate_hz)
        writer.write(first.pixels)
        return writer
