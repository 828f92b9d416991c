"""A model is an ordered list of relations, and a relation is a function that emits CPA code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from irispipe_nodes.cpa.instructions import Program
from irispipe_nodes.cpa.tracing import Operand, Registers, Value, trace

Relation = Callable[[Registers], None]


def blend(old: Value, message: Operand, rate: Operand) -> Value:
    """Eq. 1: move a quantity part of the way to the value that a relation asks of it."""
    return old + rate * (message - old)


@dataclass(frozen=True)
class Model:
    """Relations in the order that they run, and the component counts of what they keep."""

    relations: tuple[Relation, ...]
    planes: Mapping[str, int] = field(default_factory=dict)
    scalars: Mapping[str, int] = field(default_factory=dict)

    def __add__(self, more: "Model") -> "Model":
        """Return a model that runs these relations and then those of `more`."""
        if taken := {*self.planes, *self.scalars} & {*more.planes, *more.scalars}:
            raise ValueError(f"both models declare {min(taken)!r}; rename it in yours")
        planes, scalars = {**self.planes, **more.planes}, {**self.scalars, **more.scalars}
        return Model((*self.relations, *more.relations), planes, scalars)

    def program(self) -> Program:
        return trace(self.relations, self.planes, self.scalars)
