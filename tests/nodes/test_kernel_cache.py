"""A damaged file in the cache of compiled code costs one compile, and is replaced."""

import random

import pytest

from irispipe_nodes.jit import cache as kernel_cache
from irispipe_nodes.jit.kernels import kernel


def triple(number):
    return 3 * number


def compiles(number=4):
    tripled = kernel(triple)
    assert tripled(number) == 12
    return bool(tripled.stats.cache_misses)


@pytest.fixture
def file(monkeypatch, tmp_path):
    monkeypatch.setattr(kernel_cache, "folder", lambda: tmp_path)
    assert [compiles(), compiles()] == [True, False]
    (file,) = tmp_path.iterdir()
    return file


def test_a_truncated_flipped_or_overwritten_file_is_not_loaded(file):
    whole, chance = file.read_bytes(), random.Random(0)
    damaged = [whole[:-1], whole[:5], chance.randbytes(len(whole)), bytes(len(whole))]
    for place in range(0, len(whole), len(whole) // 8):
        damaged.append(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
    for data in damaged:
        file.write_bytes(data)
        assert [compiles(), compiles()] == [True, False]


def test_the_file_of_another_signature_is_not_loaded(file):
    assert compiles(4.0)
    (other,) = set(file.parent.iterdir()) - {file}
    other.replace(file)
    assert compiles()
