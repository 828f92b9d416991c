"""Service times: what a node costs in virtual time, and how long `load.delay` takes."""

import random
from collections.abc import Callable, Sized
from typing import Annotated, Any, Literal, Self

import pydantic

from irispipe.payload import Payload
from irispipe.settings import CONFIG, Duration, parse_quantity, setting

_PS = {"ps": 1, "ns": 10**3, "us": 10**6, "µs": 10**6, "μs": 10**6, "ms": 10**9, "s": 10**12}
_HZ = {"hz": 1, "khz": 10**3, "mhz": 10**6, "ghz": 10**9}
Picoseconds = Annotated[int, pydantic.BeforeValidator(lambda v: parse_quantity(v, _PS, "50ns"))]
Hertz = Annotated[int, pydantic.BeforeValidator(lambda v: parse_quantity(v, _HZ, "48MHz"))]


def count_events(payload: Payload) -> int:
    """Return a payload's `len`, or that of a payload inside it, or 1."""
    for candidate in (payload, *(getattr(payload, it.name) for it in payload.payload_fields)):
        if isinstance(candidate, Payload) and isinstance(candidate, Sized):
            return len(candidate)
    return 1


class Service(pydantic.BaseModel):
    """The time that one packet takes: the sum of whichever parts are given. "5ms" is a `mean`."""

    model_config = CONFIG
    mean: Duration = setting("0s")
    distribution: Literal["constant", "exponential", "uniform", "lognormal"] = "constant"
    sigma: float = setting(0.5, gt=0, le=5)
    seed: int = 0
    per_event: Picoseconds = setting("0s")
    cycles: float = setting(0, ge=0)
    cycles_per_event: float = setting(0, ge=0)
    clock: Hertz | None = setting(None, gt=0)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"mean": value}

    @pydantic.model_validator(mode="after")
    def _require_related_keys(self) -> Self:
        if (self.cycles or self.cycles_per_event) and not self.clock:
            raise ValueError('cycles need a clock rate, such as clock = "48MHz"')
        if self.distribution != "constant" and not self.mean:
            raise ValueError('a distribution needs a mean, such as mean = "5ms"')
        return self

    def cycles_ns(self, cycles: float) -> float:
        """Return how long the cycles take, or 0 if there is no clock rate."""
        return cycles * 1e9 / self.clock if self.clock else 0

    @property
    def event_ns(self) -> float:
        """The cost of each event in a packet."""
        return self.per_event / 1000 + self.cycles_ns(self.cycles_per_event)

    def sampler(self, name: str) -> Callable[[Payload], float]:
        """Return a function that draws a packet's time in ns. The node's `name` seeds it."""
        packet_ns, event_ns = self.packet_sampler(name), self.event_ns
        return lambda payload: packet_ns() + (event_ns and event_ns * count_events(payload))

    def packet_sampler(self, name: str) -> Callable[[], float]:
        """Like `sampler`, but without the cost of the events."""
        rng = random.Random(f"{self.seed}/{name}")
        draws: dict[str, Callable[[], float]] = {
            "constant": lambda: 1.0,
            "exponential": lambda: rng.expovariate(1),
            "uniform": lambda: rng.uniform(0, 2),
            "lognormal": lambda: rng.lognormvariate(-(self.sigma**2) / 2, self.sigma),
        }
        draw = draws[self.distribution]
        fixed_ns = self.cycles_ns(self.cycles)
        return lambda: self.mean * draw() + fixed_ns
