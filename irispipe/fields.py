"""The fields of a payload: which types they may have, and how values are converted to them."""

import operator
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe.arrays import freeze, needs_copy

NUMERIC_KINDS = "biufc"


def _to_array(dtype: np.dtype[Any] | None, value: Any) -> NDArray[Any]:
    """Return a read-only, contiguous array of `dtype`. It is a copy only if it has to be."""
    array = np.asarray(value)
    if array.dtype.kind not in NUMERIC_KINDS:
        raise TypeError(f"expected an array of numbers, not of {array.dtype}")
    if dtype is None:
        dtype = array.dtype.newbyteorder("=")
    if array.dtype == dtype and not needs_copy(array):
        return array
    with np.errstate(invalid="ignore"):
        copy = array.astype(dtype, order="C")
    if dtype.kind in "biu" and array.dtype != dtype and not np.array_equal(copy, array):
        raise ValueError(f"some values don't fit {dtype}")
    return freeze(copy)


def _to_int(value: Any) -> int:
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{number} doesn't fit int64")
    return number


def _to_instance(kind: Any, value: Any) -> Any:
    if type(value) is kind:
        return value
    if kind in (str, bytes) and isinstance(value, kind):
        return kind(value)
    raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")


class Field(NamedTuple):
    """One field of a payload type. `kind` is a scalar type, `np.ndarray` or a payload type."""

    name: str
    kind: type
    optional: bool
    convert: Callable[[Any], Any]
    dtype: np.dtype[Any] | None = None


def read_field(owner: type, name: str, hint: Any) -> Field:
    """Return the field that an annotation declares, or raise `TypeError` if it can't be sent."""
    options = typing.get_args(hint)
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    optional = is_union and len(options) == 2 and type(None) in options
    if optional:
        (hint,) = (option for option in options if option is not type(None))
    kind = typing.get_origin(hint) or hint
    if kind is np.ndarray or kind is NDArray:
        element = typing.get_args(hint)[-1] if typing.get_args(hint) else None
        element = next(iter(typing.get_args(element)), element)
        dtype = np.dtype(element) if element in np.sctypeDict.values() else None
        return Field(name, np.ndarray, optional, partial(_to_array, dtype), dtype)
    if kind in (int, float, bool):
        return Field(name, kind, optional, _to_int if kind is int else kind)
    if kind in (str, bytes) or (isinstance(kind, type) and hasattr(kind, "payload_fields")):
        return Field(name, kind, optional, partial(_to_instance, kind))
    raise TypeError(
        f"{owner.__name__}.{name} can't be {hint}: a payload holds int, float, bool, str, bytes, "
        "arrays and other payloads. Use an array in place of a list or tuple."
    )
