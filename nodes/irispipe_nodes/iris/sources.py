"""The settings by which nodes and commands choose their labelled images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from irispipe import InputPath
from irispipe_nodes.datasets.dataset import Dataset
from irispipe_nodes.datasets.loading import SHAPES, Split, load_dataset


def _allow_shapes(value: Any, find_path: ValidatorFunctionWrapHandler) -> Any:
    return Path(SHAPES) if str(value) == SHAPES else find_path(value)


def split_names(value: Any) -> list[str]:
    """Return class names from "horse,ship", [7, 8] and the like."""
    if isinstance(value, list | tuple | np.ndarray):
        return [str(name) for name in value]
    return [name.strip() for name in str(value).split(",") if name.strip()]


DataPath = Annotated[InputPath, WrapValidator(_allow_shapes)]
ClassNames = Annotated[list[str], BeforeValidator(split_names)]
Side = Annotated[int, Field(gt=0, le=16_384)]
Size = tuple[Side, Side]


def load_selection(
    data: str | Path,
    split: Split,
    classes: Sequence[str],
    size: Size | None = None,
    count: int | None = None,
) -> Dataset:
    """Read the images that the settings of these names choose."""
    return load_dataset(data, split, size).select(classes, count)
