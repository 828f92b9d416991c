"""Finds which kind of data set a path names, and reads it."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.datasets import cifar, folders, idx, shapes
from irispipe_nodes.datasets.dataset import Dataset

Split = Literal["train", "test"]
SHAPES = "builtin:shapes"
_FORMATS = (
    "Give an .npz of images and labels, a folder with a folder of images per class, CIFAR-10, "
    f"MNIST, or {SHAPES}."
)


def load_dataset(
    source: str | Path, split: Split = "test", size: tuple[int, int] | None = None
) -> Dataset:
    """Read a data set. `split` chooses within a source that has both; a file is read whole.

    Image files are cropped and scaled to `size`, a width and height.
    """
    data = _read(source, split, size)
    if size and data.size != tuple(size):
        raise InputError(
            f"{source} holds {data.size[0]}×{data.size[1]} images, and only a folder of image "
            "files can be scaled. Leave the size out.",
            setting="size",
        )
    return data


def _read(source: str | Path, split: Split, size: tuple[int, int] | None) -> Dataset:
    path = Path(source)
    try:
        if str(source) == SHAPES:
            count, seed = {"train": (4000, 0), "test": (1000, 1)}[split]
            return Dataset.from_arrays(*shapes.draw_shapes(count, seed)).named(shapes.NAMES)
        if path.is_dir():
            return _read_folder(path, split, size)
        if path.suffix.lower() == ".bin" or re.fullmatch(r"data_batch_\d|test_batch", path.name):
            return cifar.read_cifar([path])
        if idx.is_idx(path):
            return idx.read_idx(path)
        if path.name.lower().endswith((".tar", ".tar.gz", ".tgz", ".zip")):
            raise InputError("unpack the archive, and give its folder")
        arrays = read_npz(path, _FORMATS, only=("images", "labels"))
        return Dataset.from_arrays(arrays["images"], arrays["labels"])
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}", setting="data") from None
    except InputError as error:
        raise InputError(f"{source}: {error}", setting="data") from None


def _read_folder(path: Path, split: Split, size: tuple[int, int] | None) -> Dataset:
    if batches := cifar.find_batches(path, split):
        return cifar.read_cifar(batches)
    if images := idx.find_images(path, split):
        return idx.read_idx(images)
    if cifar.find_batches(path, "train") or cifar.find_batches(path, "test"):
        raise InputError(f"the folder has CIFAR-10 batches, but none of the {split} split")
    if not folders.subfolders(path):
        raise InputError(f"the folder holds no data set. {_FORMATS}")
    return folders.read_folders(path, split, size)


def read_npz(path: Path, fix: str, only: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
    """Return the arrays of an `.npz` file: all of them, or `only` those named.

    `fix` ends the message of an error, and tells the user what to do.
    """
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            missing = [name for name in only if name not in archive]
            if not missing:
                return {name: np.asarray(archive[name]) for name in only or archive}
            found = ", ".join(archive) or "nothing"
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                "it holds Python objects, which are never loaded. Save plain arrays: images of "
                "one size through np.stack, and text through .astype(str)."
            ) from None
        raise InputError(f"it is not an .npz file, or is damaged ({error}). {fix}") from None
    raise InputError(f"it has no array {missing[0]!r}; it holds {found}. {fix}")
