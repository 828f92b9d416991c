"""The base of payloads that are tables in time order."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from irispipe import Payload, freeze


class Columns(Payload):
    """A payload whose arrays are columns of one length, the first being stream time."""

    t_ns: NDArray[np.int64]

    def values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self.payload_fields}

    def columns(self) -> dict[str, NDArray[Any]]:
        return {
            field.name: getattr(self, field.name)
            for field in self.payload_fields
            if field.kind is np.ndarray and getattr(self, field.name) is not None
        }

    def validate(self) -> None:
        shapes = {column.shape for column in self.columns().values()}
        if self.t_ns.ndim != 1 or len(shapes) > 1:
            raise ValueError(f"{', '.join(self.columns())} must be columns of one length")

    def span_ns(self) -> tuple[int, int] | None:
        return (int(self.t_ns[0]), int(self.t_ns[-1])) if len(self.t_ns) else None

    def __len__(self) -> int:
        return len(self.t_ns)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        if isinstance(rows, slice) and rows.step is None:  # A run of valid rows needs no checks.
            views = {name: column[rows] for name, column in self.columns().items()}
            return self.unchecked(vars(self) | views, sum(v.nbytes for v in views.values()))
        picked = {name: freeze(column[rows]) for name, column in self.columns().items()}
        return type(self)(**self.values() | picked)

    def split(self, size: int) -> Iterator[Self]:
        """Cut into packets of at most `size` rows."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        joined = {
            name: freeze(np.concatenate([getattr(part, name) for part in parts]))
            for name in parts[0].columns()
        }
        return cls(**parts[0].values() | joined)
