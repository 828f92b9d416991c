import dataclasses

import numpy as np
import pytest
from numpy.typing import NDArray

from irispipe import Payload, freeze


class Sample(Payload):
    n: int
    x: NDArray[np.uint16]
    gain: float = 1.0
    ok: bool = True
    label: str | None = None
    anything: np.ndarray | None = None


def test_scalars_become_plain_python_values():
    sample = Sample(np.int32(3), [1, 2], np.float32(0.5), np.True_, np.str_("abc"))
    assert [type(v) for v in (sample.n, sample.gain, sample.ok, sample.label)] == [
        int,
        float,
        bool,
        str,
    ]
    assert (sample.x.dtype, sample.nbytes) == (np.uint16, 7)
    assert dataclasses.replace(sample, label=None).nbytes == 4


def read_only_view(array):
    view = array[:]
    view.setflags(write=False)
    return view


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: a[:2], read_only_view])
def test_an_array_that_can_still_change_is_copied_and_left_writable(wrap):
    buffer = np.zeros(3, np.uint16)
    sample = Sample(0, wrap(buffer))
    buffer[:] = 9
    assert not sample.x.any()
    assert not sample.x.flags.writeable


def test_a_frozen_array_is_not_copied():
    array = freeze(np.zeros(6, np.uint16)[:3])
    assert Sample(0, array).x is array


def test_arrays_become_contiguous_and_native():
    sample = Sample(0, freeze(np.arange(6, dtype=np.uint16))[::2], anything=np.ones(2, ">i4"))
    assert sample.x.flags.c_contiguous
    assert sample.anything.dtype.isnative


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"x": [-1]}, "Sample.x: some values don't fit uint16"),
        ({"x": [0.5]}, "don't fit"),
        ({"x": ["a"]}, "array of numbers"),
        ({"x": None}, "array of numbers"),
        ({"n": 1.5}, "Sample.n"),
        ({"n": 2**63}, "int64"),
        ({"label": 5}, "expected str"),
    ],
)
def test_a_value_that_would_be_changed_is_refused(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Sample(**{"n": 0, "x": [1], **fields})


def test_a_payload_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Sample(0, [1]).n = 1


def test_a_field_that_could_not_cross_a_process_is_refused_at_definition():
    with pytest.raises(TypeError, match="Use an array"):

        class Box(Payload):
            corners: tuple[int, int]
