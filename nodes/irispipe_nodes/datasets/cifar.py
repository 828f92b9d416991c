"""CIFAR-10 (Krizhevsky, Nair and Hinton, 2009), in its binary and its Python version."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe import InputError
from irispipe_nodes.datasets.dataset import Dataset

NAMES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
FOLDERS = ("cifar-10-batches-bin", "cifar-10-batches-py")
RECORD_BYTES = 3073
"""A label, then the red, green and blue planes."""
_FETCH_AGAIN = "If it is damaged, `irispipe data cifar10` fetches the data set."


def find_batches(folder: Path, split: str) -> list[Path]:
    """Return a split's batches, from CIFAR-10's own folder or the one that it was unpacked into.

    If a folder has both versions, the binary one is taken.
    """
    stem = {"train": "data_batch_[0-9]", "test": "test_batch"}[split]
    for place in (folder, *(folder / name for name in FOLDERS)):
        if batches := sorted(place.glob(f"{stem}.bin")) or sorted(place.glob(stem)):
            return batches
    return []


def read_cifar(batches: Sequence[Path], interleaved: bool = False) -> Dataset:
    """Read batches. `interleaved` misreads the planes as R, G, B, R, G, B…, to show the effect."""
    parts = [_read_binary(b) if b.suffix.lower() == ".bin" else _read_python(b) for b in batches]
    for batch, (_, labels) in zip(batches, parts, strict=True):
        if len(wrong := np.flatnonzero((labels < 0) | (labels >= len(NAMES)))):
            raise InputError(
                f"record {wrong[0]} of {batch.name} has label {labels[wrong[0]]}, "
                f"but CIFAR-10's run from 0 to 9. {_FETCH_AGAIN}"
            )
    pixels, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    images = pixels.reshape((-1, 32, 32, 3) if interleaved else (-1, 3, 32, 32))
    return Dataset.from_arrays(images, labels).named(NAMES)


def _read_binary(batch: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    size = batch.stat().st_size
    if size == 0 or size % RECORD_BYTES:
        raise InputError(
            f"{batch.name} has {size} bytes, but a CIFAR-10 batch is made of "
            f"{RECORD_BYTES}-byte records. {_FETCH_AGAIN}"
        )
    records = np.fromfile(batch, np.uint8).reshape(-1, RECORD_BYTES)
    return records[:, 1:], records[:, 0]


def _read_python(batch: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    with batch.open("rb") as file:
        try:
            loaded = _ArrayUnpickler(file, encoding="bytes").load()
            table = {_text(key): value for key, value in loaded.items()}
            pixels, labels = _array(table["data"]), _array(table["labels"]).astype(np.int64)
            if pixels.dtype != np.uint8 or pixels.shape != (*labels.shape, RECORD_BYTES - 1):
                raise ValueError(f"its data is {pixels.dtype} of shape {pixels.shape}")
        except Exception as error:  # The pickle module's manual sets no limit to the types.
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{batch.name} is not a CIFAR-10 batch ({cause}). {_FETCH_AGAIN}"
            ) from None
    return pixels, labels


class _Placeholder:
    """Stands in for a numpy object. It only stores its arguments, so a pickle runs no code."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        parts = ("ndarray", "dtype", "_reconstruct", "_frombuffer")
        if (module.partition(".")[0] == "numpy" and name in parts) or (
            (module, name) == ("_codecs", "encode")
        ):
            return type(name, (_Placeholder,), {})
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are admitted")


def _bytes(value: Any) -> Any:
    """Protocol 2 writes Python 3's bytes as a call that encodes text."""
    return value.arguments[0].encode("latin-1") if isinstance(value, _Placeholder) else value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(_bytes(value), "latin-1")


def _array(value: Any) -> NDArray[Any]:
    """Build an array of integers from a list, or from the placeholder of a pickled array."""
    if isinstance(value, list):
        return np.fromiter(value, np.int64)
    if value.state is None:
        data, kind, shape, order = value.arguments
    else:
        _, shape, kind, fortran, data = value.state
        order = "F" if fortran else "C"
    dtype = np.dtype(_text(kind.state[1]) + _text(kind.arguments[0]))
    if dtype.kind not in "iu":
        raise ValueError(f"it holds an array of {dtype}")
    array: NDArray[Any] = np.frombuffer(_bytes(data), dtype).reshape(shape, order=order)
    return array
