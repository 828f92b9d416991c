"""A trained model of any method, and its file."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from irispipe import InputError
from irispipe_nodes.grove.method import Classifier
from irispipe_nodes.grove.paper import Grove
from irispipe_nodes.iris.dataset import Category, Dataset, list_names
from irispipe_nodes.iris.sources import read_npz

METHODS: Mapping[str, type[Classifier]] = {"paper": Grove}
DEFAULT_METHOD = "paper"
VERSION = 1
MAX_SIDE = 16_384
_HEADER = "irispipe_grove"
_RETRAIN = "Make a model with `irispipe grove train`."


class Header(pydantic.BaseModel):
    """What a model file says of itself, as JSON."""

    version: int = VERSION
    method: str
    width: int = pydantic.Field(gt=0, le=MAX_SIDE)
    height: int = pydantic.Field(gt=0, le=MAX_SIDE)
    classes: list[Category] = pydantic.Field(min_length=2)
    """The classifier's class indices point into this list."""
    seed: int
    training_images: int


@dataclass(frozen=True)
class Model:
    """A classifier, with the sensor and the classes that it was trained for."""

    header: Header
    classifier: Classifier

    @classmethod
    def train(
        cls, data: Dataset, method: str = DEFAULT_METHOD, seed: int = 0, **options: int
    ) -> Self:
        """Train on every class of `data`. `options` are the method's own, such as `ferns`."""
        if method not in METHODS:
            raise InputError(f"unknown method {method!r}. Choose from: {', '.join(METHODS)}.")
        if len(data.classes) < 2:
            raise InputError(f"training needs two classes or more, not {list_names(data.classes)}")
        if empty := [category for category in data.classes if category.number not in data.labels]:
            raise InputError(
                f"no image is of class {list_names(empty)}. Add some, or leave it out."
            )
        width, height = data.size
        if max(width, height) > MAX_SIDE:
            raise InputError(f"{width}×{height} is past the limit of {MAX_SIDE} pixels a side")
        header = Header(
            method=method,
            width=width,
            height=height,
            classes=data.classes,
            seed=seed,
            training_images=len(data.labels),
        )
        return cls(header, METHODS[method].train(data, seed, **options))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            arrays = read_npz(Path(path), _RETRAIN)
            if _HEADER not in arrays:
                raise InputError(f"it is not a model file. {_RETRAIN}")
            fields = json.loads(str(arrays.pop(_HEADER)))
            if fields["version"] != VERSION or fields["method"] not in METHODS:
                raise InputError(
                    f"this irispipe can't read version {fields['version']} of method "
                    f"{fields['method']!r}. Upgrade irispipe, or train the model again."
                )
            header = Header.model_validate(fields)
            pixels, classes = header.width * header.height, len(header.classes)
            return cls(header, METHODS[header.method].from_arrays(arrays, pixels, classes))
        except InputError as error:
            problem = str(error)
        except OSError as error:
            problem = str(error.strerror)
        except (ValueError, KeyError, TypeError) as error:
            problem = f"the model is damaged ({str(error).splitlines()[0]}). {_RETRAIN}"
        raise InputError(f"{path}: {problem}", setting="model")

    def save(self, path: str | Path) -> None:
        """Write an `.npz` archive under exactly this name. An old file survives a failed write."""
        arrays: dict[str, Any] = {_HEADER: self.header.model_dump_json()}
        arrays |= self.classifier.to_arrays()
        archive = io.BytesIO()
        np.savez_compressed(archive, **arrays)
        partial = Path(f"{path}.partial")
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(archive.getvalue())
            partial.replace(path)
        except OSError as error:
            raise InputError(f"can't write {path}: {error.strerror}") from None

    def check_sensor(self, width: int, height: int) -> None:
        """Refuse a sensor of another size, whose addresses would mean other pixels."""
        size = f"{self.header.width}×{self.header.height}"
        if (width, height) != (self.header.width, self.header.height):
            raise InputError(
                f"the model is for a {size} sensor, but its input is {width}×{height}. Train one "
                f"on {width}×{height} images with `irispipe grove train`, or feed it {size}.",
                setting="model",
            )
