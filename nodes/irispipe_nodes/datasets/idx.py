"""The idx files of MNIST (LeCun, Cortes and Burges) and of the data sets that copy its layout."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.datasets.dataset import Dataset

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(.*)(images|labels)[-.]idx[13]-ubyte(\.gz)?")


def is_idx(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def find_images(folder: Path, split: str) -> Path | None:
    """Return a split's file of images, or None if the folder has no idx files at all."""
    files = _files(folder, "images")
    words = {"train": ("train",), "test": ("t10k", "test")}[split]
    found = [stem for stem in files if any(word in stem for word in words)]
    if files and len(found) != 1:
        raise InputError(
            f"can't tell which file has the {split} images. Name one of these in its place: "
            f"{', '.join(file.name for file in files.values())}."
        )
    return files[found[0]] if files else None


def read_idx(path: Path) -> Dataset:
    """Read a file of images or of labels together with its partner in the same folder."""
    path.stat()
    stem = _NAME.sub(r"\1", path.name)
    images, labels = (_files(path.parent, kind).get(stem) for kind in ("images", "labels"))
    if images is None or labels is None:
        partner = "labels-idx1" if images else "images-idx3"
        raise InputError(f"put {stem}{partner}-ubyte, or its .gz, in the same folder")
    return Dataset.from_arrays(_read_array(images), _read_array(labels))


def _files(folder: Path, kind: str) -> dict[str, Path]:
    names = ((_NAME.fullmatch(f.name), f) for f in sorted(folder.glob("[!.]*")) if f.is_file())
    return {match[1]: file for match, file in names if match and match[2] == kind}


def _read_array(path: Path) -> NDArray[Any]:
    data = path.read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):  # Browsers unpack these files and keep the name.
            data = gzip.decompress(data)
        zero, code, axes = struct.unpack_from(">HBB", data)
        if zero or code not in _TYPES:
            raise ValueError("its header is wrong")
        shape = struct.unpack_from(f">{axes}I", data, 4)
        values = np.frombuffer(data, _TYPES[code], offset=4 + 4 * axes)
        if len(values) != math.prod(shape):
            raise ValueError(f"it holds {len(values):,} of {math.prod(shape):,} values")
    except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path.name} is not a whole idx file ({error}). Fetch it again."
        ) from None
    return values.reshape(shape)
