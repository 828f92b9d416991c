"""Where labelled images come from: CIFAR-10's binary batches, `.npz` files, or a generator."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, ValidatorFunctionWrapHandler, WrapValidator

from irispipe import InputError, InputPath
from irispipe_nodes.iris import shapes
from irispipe_nodes.iris.dataset import Category, Dataset

SHAPES = "builtin:shapes"
CIFAR_NAMES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
_CIFAR_RECORD = 3073
"""Bytes: a label, then the red, green and blue planes."""
_FORMATS = f"Give an .npz of images and labels, CIFAR-10's binary version, or {SHAPES}."


def _allow_shapes(value: Any, find_path: ValidatorFunctionWrapHandler) -> Any:
    return Path(SHAPES) if str(value) == SHAPES else find_path(value)


def split_names(value: Any) -> list[str]:
    """Return class names from "horse,ship", [7, 8] and the like."""
    if isinstance(value, list | tuple | np.ndarray):
        return [str(name) for name in value]
    return [name.strip() for name in str(value).split(",") if name.strip()]


Split = Literal["train", "test"]
DataPath = Annotated[InputPath, WrapValidator(_allow_shapes)]
ClassNames = Annotated[list[str], BeforeValidator(split_names)]


def load_dataset(source: str | Path, split: Split = "test") -> Dataset:
    """Read a data set. `split` chooses within a source that has both; a file is read whole."""
    path = Path(source)
    try:
        if str(source) == SHAPES:
            count, seed = {"train": (4000, 0), "test": (1000, 1)}[split]
            return _named(Dataset.from_arrays(*shapes.draw_shapes(count, seed)), shapes.NAMES)
        if path.is_dir():
            pattern = {"train": "data_batch_*.bin", "test": "test_batch.bin"}[split]
            if batches := sorted(path.glob(pattern)):
                return _read_cifar(batches)
            raise InputError(f"the folder holds no {pattern}. {_FORMATS}")
        if path.suffix.lower() == ".bin":
            return _read_cifar([path])
        arrays = read_npz(path, _FORMATS, only=("images", "labels"))
        return Dataset.from_arrays(arrays["images"], arrays["labels"])
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}", setting="data") from None
    except InputError as error:
        raise InputError(f"{source}: {error}", setting="data") from None


def read_npz(path: Path, fix: str, only: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
    """Return the arrays of an `.npz` file: all, or `only` some, which it must have."""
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


def _read_cifar(batches: Sequence[Path]) -> Dataset:
    parts = []
    for batch in batches:
        size = batch.stat().st_size
        if size == 0 or size % _CIFAR_RECORD:
            raise InputError(
                f"{batch.name} has {size} bytes, but a CIFAR-10 batch is made of "
                f"{_CIFAR_RECORD}-byte records. If it was cut short, fetch it again."
            )
        parts.append(np.fromfile(batch, np.uint8).reshape(-1, _CIFAR_RECORD))
        if len(wrong := np.flatnonzero(parts[-1][:, 0] >= len(CIFAR_NAMES))):
            raise InputError(
                f"record {wrong[0]} of {batch.name} has label {parts[-1][wrong[0], 0]}, "
                f"but CIFAR-10's run from 0 to 9. {_FORMATS}"
            )
    records = np.concatenate(parts)
    planes = records[:, 1:].reshape(-1, 3, 32, 32)
    return _named(Dataset.from_arrays(planes, records[:, 0]), CIFAR_NAMES)


def _named(data: Dataset, names: Sequence[str]) -> Dataset:
    classes = [Category(number, [names[number], *known]) for number, known in data.classes]
    return replace(data, classes=classes)
