from bisect import bisect_left

import numpy as np
import pytest

from irispipe_nodes.aer.bitset import MOST_KEYS, add, empty_bitset, next_member, remove


@pytest.mark.parametrize("keys", [1, 64, 64**2, 64**3 + 1, MOST_KEYS])
def test_the_next_member_is_that_of_a_sorted_list(keys):
    random, bitset = np.random.default_rng(keys), empty_bitset(keys)
    members = sorted({0, keys - 1, *random.integers(0, keys, 40).tolist()})
    for key in members:
        add(bitset, key)
    while members:
        for key in (0, keys, *members, *(member + 1 for member in members)):
            assert next_member(bitset, key) == members[bisect_left(members, key) % len(members)]
        remove(bitset, members.pop(random.integers(len(members))))
    assert not bitset.any()
