"""The fields of a payload: which types they may have, and how values are converted to them."""

import dataclasses
import operator
import types
import typing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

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
    dtype: np.dtype[Any] | None = None


def read_field(owner: type, name: str, hint: Any) -> Field:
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


def _convert(owner: str, field: Field, value: Any) -> Any:
    try:
        return None if value is None and field.optional else field.convert(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{owner}.{field.name}: {error}") from None


def _test_of_readiness(index: int, field: Field) -> str:
    """Return an expression that is true of a value which needs no conversion."""
    name, test = field.name, f"_type({field.name}) is _kind{index}"
    if field.kind is int:
        return f"{test} and {-(2**63)} <= {name} < {2**63}"
    if field.kind is np.ndarray:
        # The flags are numpy's WRITEABLE (0x400), ALIGNED (0x100) and C_CONTIGUOUS (0x1).
        return (
            f"{test} and {name}.dtype is _dtype{index} and {name}.flags.num & 0x501 == 0x101"
            f" and (_type({name}.base) is not _kind{index} or not _can_change({name}.base))"
        )
    return test


def write_init(owner: Any, fields: Sequence[Field], checks: Sequence[str]) -> Any:
    """Generate `__init__`, as dataclasses do. A loop over the fields takes four times as long."""
    names: dict[str, Any] = {"_type": type, "_len": len, "_can_change": _can_change}
    parameters, lines, sizes = ["_self"], ["_values = _self.__dict__"], ["0"]
    for index, (field, declared) in enumerate(zip(fields, dataclasses.fields(owner), strict=True)):
        name, default = field.name, declared.default
        if declared.default_factory is not dataclasses.MISSING:
            default = declared.default_factory()
        names[f"_kind{index}"], names[f"_dtype{index}"] = field.kind, field.dtype
        names[f"_convert{index}"] = partial(_convert, owner.__name__, field)
        names[f"_default{index}"] = default
        parameters.append(name if default is dataclasses.MISSING else f"{name}=_default{index}")
        lines.append(
            f"if not ({_test_of_readiness(index, field)}): {name} = _convert{index}({name})"
        )
        lines.append(f"_values[{name!r}] = {name}")
        if field.kind not in (int, float, bool):
            size = f"_len({name})" if field.kind in (str, bytes) else f"{name}.nbytes"
            sizes.append(f"(0 if {name} is None else {size})" if field.optional else size)
    lines += [f"_values['nbytes'] = {' + '.join(sizes)}", *(f"_self.{name}()" for name in checks)]
    exec(f"def __init__({', '.join(parameters)}):\n    " + "\n    ".join(lines), names)
    names["__init__"].__qualname__ = f"{owner.__qualname__}.__init__"
    return names["__init__"]
