"""Payloads: frozen records of scalars and read-only arrays.

Fields are converted when a payload is made, so it is the same whether or not it crosses a process.
"""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Any, ClassVar, Self, dataclass_transform

from irispipe.fields import Field, read_field, write_init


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
        if "nbytes" in names:
            raise TypeError(f"{cls.__name__}.nbytes: irispipe uses that name; rename it")
        cls.payload_fields = tuple(read_field(cls, name, hints[name]) for name in names)
        checks = ["__post_init__"] if hasattr(cls, "__post_init__") else []
        checks += ["validate"] if cls.validate is not Payload.validate else []
        record.__init__ = write_init(cls, cls.payload_fields, checks)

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
