"""`sink.png`: a folder of pictures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from irispipe import Facts, InputError, Node, Packet, Payload, setting
from irispipe_nodes.picture import Picture


class PngSink(Node):
    """Writes pictures, or payloads that have a `picture()` method, as numbered PNG files.

    Files count from `000000.png`, and `times.csv` beside them gives each one's stream time.
    """

    inputs = {"pictures": Payload}
    blocking = True

    path: Path | None = setting(None, "The folder, in the run's folder. Default: the node's name.")
    every: int = setting(1, "Write the first picture and every n-th after it.", ge=1)

    def check(self, upstream: Mapping[str, Facts]) -> Facts:
        kind = self.context.types["pictures"]
        if not issubclass(kind, Picture) and not hasattr(kind, "picture"):
            raise InputError(
                f"its input carries {kind.__name__}, which has no picture() method. Connect a node "
                "that makes pictures, such as dvs.binner, or use sink.csv."
            )
        return {}

    def start(self) -> None:
        self._folder = self.create(self._path())
        self._folder.mkdir()
        (self._folder / "times.csv").write_bytes(b"file,t_us\n")
        self._seen = self.results["pictures"] = 0
        Image.preinit()

    def on_packet(self, packet: Packet[Payload]) -> None:
        self._seen += 1
        if (self._seen - 1) % self.every:
            return
        payload: Any = packet.payload
        picture = payload if isinstance(payload, Picture) else payload.picture()
        name = f"{self.results['pictures']:06}.png"
        # The lowest level is several times faster than the default, for slightly larger files.
        Image.fromarray(picture.pixels).save(self._folder / name, compress_level=1)
        with (self._folder / "times.csv").open("ab") as times:
            times.write(f"{name},{picture.t_us}\n".encode())
        self.results["pictures"] += 1

    def on_gap(self, port: str) -> None:
        self.warn(f"{self._path()} is incomplete: data was lost upstream.")

    def _path(self) -> Path:
        return self.path or Path(self.context.name)
