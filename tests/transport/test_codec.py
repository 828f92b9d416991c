from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from irispipe import Payload
from irispipe.encoding.codec import Codec, decode_array
from irispipe.encoding.values import pack_value, unpack_value
from tests.kit import Tick


class Nested(Payload):
    anything: np.ndarray
    tick: Tick | None
    text: str
    raw: bytes


class Empty(Payload):
    pass


def across(payload):
    codec = Codec(type(payload))
    return codec.decode(msgpack.unpackb(msgpack.packb(codec.encode(payload)), use_list=False))


NUMBERS = arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes()


@given(arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, min_side=0)))
def test_a_payload_is_the_same_after_the_wire(array):
    sent = Nested(array.T, Tick(-(2**63), [1]), "é", b"\0")
    got = across(sent)
    np.testing.assert_array_equal(got.anything, sent.anything, strict=True)
    assert not got.anything.flags.writeable
    assert (got.tick.n, got.text, got.raw, got.nbytes) == (-(2**63), "é", b"\0", sent.nbytes)


def test_absent_fields_and_a_payload_without_any_cross():
    assert across(Nested([], None, "", b"")).tick is None
    assert across(Empty()).nbytes == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            [("|u1", (0,), b""), None, ""],
            r"Nested has 4 fields \(anything, tick, text, raw\), not 3",
        ),
        ([("|u1", (0,), b""), None, "", b"", 0], "not 5"),
        ([None, None, "", b""], "Nested.anything: expected an array"),
        ([("|u1", (0,), b""), [], "", b""], "Tick has 2 fields"),
    ],
)
def test_fields_that_are_missing_or_too_many_are_named(fields, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Codec(Nested).decode(fields)


@pytest.mark.parametrize(
    "encoded",
    [
        ("|O", (1,), bytes(8)),
        ("<i8", (2**40,), bytes(8)),
        ("<i8", (-1,), bytes(8)),
        ("<i8", (1,), 0),
    ],
)
def test_an_array_that_is_not_what_it_claims_is_refused(encoded):
    with pytest.raises((ValueError, TypeError)):
        decode_array(encoded)


def test_settings_keep_their_types_but_only_a_launcher_may_name_a_class():
    packed = pack_value({"a": (1, [np.int8(2)]), "b": Path("x"), "c": np.eye(2).T, "d": Tick(4)})
    got = unpack_value(packed, import_classes=True)
    assert (got["a"], got["b"], got["c"].tolist()) == ((1, [2]), Path("x"), [[1, 0], [0, 1]])
    assert got["d"].n == 4
    with pytest.raises(ValueError, match="not allowed"):
        unpack_value(packed)
