import dataclasses

import numpy as np
import pytest
from numpy.typing import NDArray

from irispipe import Graph, InputError, Payload, columns_of, freeze, has_picture
from irispipe_nodes import Bin, Events, Picture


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


class Grid(Payload):
    columns: int
    picture: str
    rows: int


class GridWithDefaults(Payload):
    columns: int = 3
    picture: str = "a.png"
    rows: int = 2


class Outer(Payload):
    n: int
    grid: Grid


class Drawn:
    def columns(self):
        return {"twice": 2 * self.n}

    def picture(self):
        return Picture(0, [[self.n]])


class Mixed(Payload, Drawn):
    n: int


def test_the_default_columns_are_the_fields_and_those_of_a_payload_inside():
    outer = Outer(1, Grid(3, "a.png", 2))
    assert outer.columns() == {"n": 1, "grid.columns": 3, "grid.picture": "a.png", "grid.rows": 2}
    assert outer.picture() is None


def test_only_a_type_that_defines_the_method_has_a_picture():
    kinds = [Payload, Events, Grid, GridWithDefaults, Bin, Picture, Mixed]
    assert list(filter(has_picture, kinds)) == [Bin, Picture, Mixed]


def test_a_mixin_after_payload_still_gives_columns_and_a_picture():
    assert (columns_of(Mixed(4)), Mixed(4).picture().pixels.tolist()) == ({"twice": 8}, [[4]])


@pytest.mark.parametrize("grid", [Grid(3, "a.png", 2), GridWithDefaults()])
def test_fields_may_be_named_columns_and_picture(grid):
    graph = Graph().feed("grid", grid).add("table", "sink.csv", input="grid")
    assert (graph.run().out / "table.csv").read_text() == "columns,picture,rows\n3,a.png,2\n"
    with pytest.raises(InputError, match="has no picture"):
        graph.add("pictures", "sink.png", input="grid").check()


def test_a_field_named_like_a_method_has_no_default():
    with pytest.raises(TypeError, match="'columns' and 'picture'"):
        Grid(rows=2)
