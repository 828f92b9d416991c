"""A payload behaves as a dataclass does, and is the same after the wire or a process pool."""

import copy
import dataclasses
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import KW_ONLY, InitVar, field
from itertools import count
from typing import ClassVar

import msgpack
import numpy as np
import pytest

from irispipe import Graph, InputError, Interrupted, Payload, RunFailed
from irispipe.encoding.codec import Codec
from tests.kit import Clock, Logged, Tick


class Base(Payload):
    a: int
    made: ClassVar[count] = count()
    serial: int = field(default_factory=made.__next__)
    tag: str = field(default="x", kw_only=True)


class Child(Base):
    b: float = 0.5
    stamp: int = field(default_factory=Base.made.__next__, init=False)
    fixed: int = field(default=7, init=False)
    _: KW_ONLY
    c: int


class Scaled(Payload):
    values: np.ndarray
    scale: InitVar[int]
    offset: "InitVar[int]" = 0
    scaled: np.ndarray = field(init=False)

    def __post_init__(self, scale, offset):
        object.__setattr__(self, "scaled", self.values * scale + offset)

    def validate(self):
        if self.scaled.shape != self.values.shape:
            raise ValueError("shapes differ")


class Doubled(Payload, kw_only=True):
    label: str = "none"
    n: int

    def __post_init__(self):
        object.__setattr__(self, "n", np.int32(2 * self.n))
        object.__setattr__(self, "shout", self.label.upper())


def over_the_wire(payload):
    codec = Codec(type(payload))
    return codec.decode(msgpack.unpackb(msgpack.packb(codec.encode(payload)), use_list=False))


def test_a_default_factory_runs_for_each_payload_that_needs_it():
    first, given, second = Base(1), Base(1, 99), Base(1)
    assert (given.serial, second.serial) == (99, first.serial + 1)


def test_keyword_only_fields_come_last_through_inheritance():
    child = Child(1, 2, 3, c=4)
    assert dataclasses.astuple(child) == (1, 2, "x", 3.0, child.stamp, 7, 4)
    assert dataclasses.replace(child, c=5).stamp == child.stamp + 1
    for wrong in (lambda: Child(1, 2, 3, 4), lambda: Child(1, c=1, fixed=2), lambda: Doubled(1)):
        with pytest.raises(TypeError, match="argument"):
            wrong()


def test_what_post_init_sets_is_converted_and_counted():
    payload = Scaled(np.arange(3, dtype=np.int64), 2, offset=1)
    assert (payload.scaled.tolist(), payload.nbytes) == ([1, 3, 5], 48)
    assert not payload.scaled.flags.writeable
    assert type(Doubled(n=1).n) is int


def test_a_field_that_nothing_sets_is_refused():
    with pytest.raises(TypeError, match=r"Unset\.n needs a default"):

        class Unset(Payload):
            n: int = field(init=False)


@pytest.mark.parametrize(
    "carry", [over_the_wire, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))]
)
@pytest.mark.parametrize("payload", [Child(1, c=2), Scaled([1, 2], 3), Doubled(n=1, label="a")])
def test_a_payload_arrives_as_it_was_made(payload, carry):
    arrived = carry(payload)
    np.testing.assert_equal(vars(arrived), vars(payload))
    arrays = [value for value in vars(arrived).values() if isinstance(value, np.ndarray)]
    assert not any(array.flags.writeable for array in arrays)


def test_a_received_payload_is_validated():
    with pytest.raises(ValueError, match="shapes differ"):
        Codec(Scaled).decode([("|u1", (1,), b"a"), ("|u1", (2,), b"ab")])


def run_with_fault(fault):
    graph = Graph().add("source", Clock, count=3, words=4).collect("source")
    return graph.add("sink", Logged, input="source", fault=fault, at=2).run()


def raise_error(error):
    raise error


def test_results_and_errors_leave_a_process_pool(request):
    """In a process of its own, because a pool leaves a helper process behind."""
    program = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as it; it.use_pool()"
    subprocess.run([sys.executable, "-c", program, request.config.rootpath], check=True)


def use_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(run_with_fault, "").result()
        failed = pool.submit(run_with_fault, "raise").exception()
        interrupted = pool.submit(raise_error, Interrupted(result)).exception()
        refused = pool.submit(raise_error, InputError("bad", setting="key")).exception()
    ticks = result.outputs["source"]
    assert [(type(it), it.data[0], it.data.flags.writeable) for it in ticks] == [
        (Tick, n, False) for n in range(3)
    ]
    assert (type(failed), str(failed)) == (RunFailed, "node 'sink' raised ValueError: no good")
    assert (failed.result.summary["status"], len(failed.__notes__)) == ("failed", 1)
    assert (type(interrupted), interrupted.result.out) == (Interrupted, result.out)
    assert (type(refused), str(refused), refused.setting) == (InputError, "bad", "key")
