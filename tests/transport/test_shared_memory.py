import os

import numpy as np
import pytest

from irispipe import system
from irispipe.edges.arena import ArenaReader, ArenaWriter


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.delenv("IRISPIPE_PORTABLE", raising=False)
    if (fd := system.create_memory(2**20)) is None:
        pytest.skip("needs Linux")
    yield fd
    os.close(fd)


def test_a_slot_is_used_again_only_when_its_last_view_has_gone(memory):
    writer, reader = ArenaWriter(memory, 0), ArenaReader(memory)
    random, kept, declined = np.random.default_rng(0), {}, 0
    for n in range(3000):
        array = np.full(random.integers(1024, 20_000), n)
        if (offset := writer.store(array)) is None:
            declined += 1
        else:
            kept[n] = reader.fetch(array.dtype, array.size, offset)[::7][1:]
        if kept and random.random() < 0.6:
            del kept[random.choice(list(kept))]
        writer.release(reader.take_returned(100))
        assert all((view == number).all() for number, view in kept.items())
    assert 0 < declined < 2900


def test_a_restarted_sender_stays_clear_of_kept_arrays(memory):
    reader = ArenaReader(memory)
    kept = reader.fetch(np.uint8, 10_000, ArenaWriter(memory, 0).store(np.ones(10_000, np.uint8)))
    ArenaWriter(memory, reader.hand_over()).store(np.zeros(10_000, np.uint8))
    assert kept.all()
    del kept
    assert reader.take_returned(100) == []
