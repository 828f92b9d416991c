"""What a run's nodes wrote: a link to each file, and its plots, pictures and videos to look at."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from irispipe.report.page import Link, data_uri, link_to
from irispipe.report.runs import StoredRun
from irispipe.report.units import format_bytes, format_count
from irispipe.report.wording import is_partial, unwritten_files

SAMPLES = 4
"""How many pictures of a series are shown."""
MOST_FIGURES, MOST_LISTED = 12, 50
"""A folder with more pictures than the first is a series, and only the second are listed."""
SAMPLE_SIDE, FIGURE_SIDE = 640, 2000
SMALL_SIDE = 400
"""A picture whose sides are shorter is enlarged."""
MOST_EMBEDDED_BYTES = 3_000_000
_PICTURES = {".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp"}
_VIDEOS = {".mp4", ".webm"}
_NUMBERED = re.compile(r"\d{3}$")


@dataclass
class Shown:
    node: str
    link: Link
    image: str
    """The picture as a URI, or nothing for a video."""
    is_small: bool = False


class Listed(NamedTuple):
    """A file or folder. It has neither a link nor a size if it is not there."""

    node: str
    name: Link | str
    size: str
    fault: str


@dataclass
class NodeFiles:
    rows: list[Listed] = field(default_factory=list)
    figures: list[Shown] = field(default_factory=list)
    videos: list[Shown] = field(default_factory=list)
    series: list[list[Shown]] = field(default_factory=list)


def encode_picture(image: Image.Image, longest: int = SAMPLE_SIDE, compress_level: int = 6) -> str:
    image.thumbnail((longest, longest))
    file = io.BytesIO()
    image.save(file, "png", compress_level=compress_level)
    return data_uri(file.getvalue(), "image/png")


def describe_files(run: StoredRun, page_folder: Path) -> NodeFiles:
    """Describe the results of all nodes, with links that start from `page_folder`."""
    found = NodeFiles()
    for node, row in run.summary["nodes"].items():
        for name in row["files"]:
            if (run.folder / name).exists():
                _Result(found, node, run.folder, name, page_folder).describe()
            else:
                found.rows.append(Listed(node, name, "", "not found on this machine"))
        found.rows += [Listed(node, name, "", "never written") for name in unwritten_files(row)]
    # Of a plot that was saved in several formats, the SVG is enough.
    named = {Path(figure.link.text): figure for figure in found.figures}
    found.figures = [
        figure
        for name, figure in named.items()
        if name.suffix == ".svg" or name.with_suffix(".svg") not in named
    ]
    return found


@dataclass
class _Result:
    """One file or folder of a node, which `describe` adds to `found`."""

    found: NodeFiles
    node: str
    run_folder: Path
    name: str
    page_folder: Path

    def describe(self) -> None:
        path = self.run_folder / self.name
        if not path.is_dir():
            return self._add_file(path)
        files = sorted((file for file in path.rglob("*") if file.is_file()), key=_by_number)
        size = format_bytes(sum(file.stat().st_size for file in files))
        self._add_row(path, f"{format_count(len(files), 'file')}, {size}")
        series = [file for file in files if file.suffix.lower() in _PICTURES]
        if sum(not _NUMBERED.search(file.stem) for file in series) <= MOST_FIGURES:
            series = [file for file in series if _NUMBERED.search(file.stem)]
        for file in sorted(set(files) - set(series), key=_by_number)[:MOST_LISTED]:
            self._add_file(file)
        return self._add_series(series)

    def _link(self, path: Path) -> Link:
        name = Path(self.name, path.relative_to(self.run_folder / self.name)).as_posix()
        return link_to(path, self.page_folder, name)

    def _add_row(self, path: Path, size: str, fault: str = "") -> None:
        faults = ", ".join(filter(None, ["partial" if is_partial(self.name) else "", fault]))
        self.found.rows.append(Listed(self.node, self._link(path), size, faults))

    def _add_file(self, file: Path) -> None:
        fault = ""
        if file.suffix.lower() in _VIDEOS and not is_partial(self.name):  # It would not play.
            self.found.videos.append(Shown(self.node, self._link(file), ""))
        elif file.suffix.lower() in _PICTURES:
            fault = self._add_picture(file, FIGURE_SIDE, self.found.figures)
        self._add_row(file, format_bytes(file.stat().st_size), fault)

    def _add_series(self, files: list[Path]) -> None:
        """Sample the pictures evenly, ending with the last."""
        shown: list[Shown] = []
        picks = np.ceil(np.arange(1, SAMPLES + 1) * len(files) / SAMPLES)
        for file in (files[int(pick) - 1] for pick in np.unique(picks) if pick):
            if fault := self._add_picture(file, SAMPLE_SIDE, shown):
                self._add_row(file, format_bytes(file.stat().st_size), fault)
        if shown:
            self.found.series.append(shown)

    def _add_picture(self, file: Path, longest: int, shown: list[Shown]) -> str:
        """Add a picture to `shown`, or else return why that can't be done."""
        fits = file.stat().st_size <= MOST_EMBEDDED_BYTES
        try:
            if file.suffix.lower() != ".svg":
                shown.append(Shown(self.node, self._link(file), *_read_pixels(file, longest, fits)))
            elif not fits:
                return "too large to show here"
            elif b"</svg>" not in (svg := file.read_bytes()):
                return "can't be read as a picture"
            else:  # As an image, an SVG file can run no script and load nothing.
                shown.append(Shown(self.node, self._link(file), data_uri(svg, "image/svg+xml")))
        except (OSError, SyntaxError, Image.DecompressionBombError):  # A crash can cut it short.
            return "can't be read as a picture"
        return ""


def _by_number(file: Path) -> str:
    """Pad the numbers in a name, so that 9.png sorts before 10.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix())


def _read_pixels(file: Path, longest: int, fits: bool) -> tuple[str, bool]:
    """Return a picture as a URI, untouched unless it is large, and whether it is small."""
    with Image.open(file, formats=["png", "jpeg", "gif", "webp"]) as image:
        image.load()
        if fits and max(image.size) <= longest:
            uri = data_uri(file.read_bytes(), Image.MIME[image.format or ""])
            return uri, max(image.size) < SMALL_SIDE
        # Pillow's own conversion would clip 16-bit greys to white.
        deep = image.mode.startswith("I")
        plain = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if deep else image
        return encode_picture(plain.convert("RGBA"), longest), False
