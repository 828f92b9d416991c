"""Payloads: frozen records of scalars and read-only arrays.

Fields are converted when a payload is made, so it is the same whether or not it crosses a process.
"""

import dataclasses
import operator
import types
import typing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

ArrayT = TypeVar("ArrayT", bound=NDArray[Any])
NUMERIC_KINDS = "biufc"


def freeze(array: ArrayT) -> ArrayT:
    """Make an array and what it views read-only, so that a payload takes it without a copy."""
    view: Any = array
    while isinstance(view, np.ndarray):
        view.setflags(write=False)
        view = view.base
    return array


def _can_change(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return True
        array = array.base
    return False


def _to_array(dtype: np.dtype[Any] | None, value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind not in NUMERIC_KINDS:
        raise TypeError(f"expected an array of numbers, not of {array.dtype}")
    if dtype is None:
        dtype = array.dtype.newbyteorder("=")
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned and not _can_change(array):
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


def _read_field(owner: type, name: str, hint: Any) -> Field:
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
        return Field(name, np.ndarray, optional, partial(_to_array, dtype))
    if kind in (int, float, bool):
        return Field(name, kind, optional, _to_int if kind is int else kind)
    if kind in (str, bytes) or (isinstance(kind, type) and issubclass(kind, Payload)):
        return Field(name, kind, optional, partial(_to_instance, kind))
    raise TypeError(
        f"{owner.__name__}.{name} can't be {hint}: a payload holds int, float, bool, str, bytes, "
        "arrays and other payloads. Use an array in place of a list or tuple."
    )


@dataclass_transform(frozen_default=True, eq_default=False)
class Payload:
    """Base of all payload types. Subclass it and annotate the fields, as for a dataclass.

    An array that could still be written to is copied; `freeze` it first to hand it over instead.
    """

    payload_fields: ClassVar[tuple[Field, ...]] = ()
    nbytes: ClassVar[int]
    """Size of an instance's arrays, bytes and text: what it counts against an edge's bound."""

    def __init_subclass__(cls) -> None:
        record: Any = dataclasses.dataclass(frozen=True, eq=False)(cls)
        hints = typing.get_type_hints(cls)
        names = [field.name for field in dataclasses.fields(record)]
        cls.payload_fields = tuple(_read_field(cls, name, hints[name]) for name in names)

    def __post_init__(self) -> None:
        values, nbytes = self.__dict__, 0
        for name, kind, optional, convert in self.payload_fields:
            if optional and values[name] is None:
                continue
            try:
                values[name] = value = convert(values[name])
            except (TypeError, ValueError) as error:
                raise type(error)(f"{type(self).__name__}.{name}: {error}") from None
            if kind is str or kind is bytes:
                nbytes += len(value)
            elif kind not in (int, float, bool):
                nbytes += value.nbytes
        values["nbytes"] = nbytes
        self.validate()

    @classmethod
    def unchecked(cls, fields: dict[str, Any], nbytes: int) -> Self:
        """Skip all checks, for a hot loop. The fields must be exactly what checks would give."""
        payload = object.__new__(cls)
        fields["nbytes"] = nbytes
        object.__setattr__(payload, "__dict__", fields)
        return payload

    def validate(self) -> None:
        """Raise `ValueError` if the fields don't agree. Runs on payloads from the wire too."""

    def span_ns(self) -> tuple[int, int] | None:
        """Return the oldest and newest stream time covered. The newest is the packet's time.

        With None, the packet takes the stream time of the input that triggered it.
        """
        return None

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Join consecutive payloads without losing data. Define it to allow `merge` edges."""
        raise NotImplementedError
