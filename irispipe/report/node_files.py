"""What a node wrote: its files, and a few of its pictures."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from irispipe.report.page import data_uri
from irispipe.report.units import format_bytes, format_count

MAX_PICTURES = 4
LONGEST_SIDE = 640
_PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg"}


@dataclass
class NodeFiles:
    files: dict[str, str] = field(default_factory=dict)
    """By name: the size, or what is wrong with the file."""
    pictures: dict[str, str] = field(default_factory=dict)


def encode_picture(image: Image.Image, compress_level: int = 6) -> str:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    file = io.BytesIO()
    image.save(file, "png", compress_level=compress_level)
    return data_uri(file.getvalue(), "image/png")


def describe_files(folder: Path, names: list[str]) -> NodeFiles:
    """Describe a node's results. A folder's pictures are sampled evenly, ending with its last."""
    outputs = NodeFiles()
    for name in names:
        path = folder / name
        if not path.exists():
            outputs.files[name] = "not found on this machine"
            continue
        files = sorted(f for f in path.rglob("*") if f.is_file()) if path.is_dir() else [path]
        size = format_bytes(sum(file.stat().st_size for file in files))
        outputs.files[name] = (
            f"{format_count(len(files), 'file')}, {size}" if path.is_dir() else size
        )
        pictures = [file for file in files if file.suffix.lower() in _PICTURE_SUFFIXES]
        picks = np.ceil(np.arange(1, MAX_PICTURES + 1) * len(pictures) / MAX_PICTURES)
        for file in (pictures[int(pick) - 1] for pick in np.unique(picks) if pick):
            label = file.relative_to(path.parent).as_posix()
            try:
                with Image.open(file, formats=["png", "jpeg"]) as image:
                    outputs.pictures[label] = encode_picture(image.convert("RGB"))
            except (OSError, Image.DecompressionBombError):  # A crash can cut a picture short.
                outputs.files[label] = "can't be read as a picture"
    return outputs
