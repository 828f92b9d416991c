"""Ferns that are evaluated as their pixels arrive (Section 4): Groves and forests alike."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.grove.method import UNDECIDED, Arrays, Costs, Task
from irispipe_nodes.jit.kernels import kernel

MAX_TESTS = 16
_FERN_SHIFT = 5
"""A Grove Table entry is 0 if empty, else (fern + 1) << 5 | the test's bit << 1 | Comp."""


class Ferns:
    """M ferns of T tests. A test is true if the first pixel of its pair fires first."""

    def __init__(self, task: Task, pairs: NDArray[Any], outputs: NDArray[Any]) -> None:
        self.task = task
        self.pairs = pairs
        """The Fern Input Tables: M × T × 2 addresses."""
        self.outputs = np.ascontiguousarray(outputs)
        """The Fern Output Tables: M × 2^T votes, or M × 2^T × C scores. Test 0 is the top bit."""
        self.swings = np.empty(0, np.int64)
        """The most by which each fern can favour one class over another; empty for votes."""
        if outputs.ndim == 3:
            self.swings = (outputs.max(axis=2).astype(np.int64) - outputs.min(axis=2)).max(axis=1)
        fern, test, side = np.indices(pairs.shape)
        entries = (fern + 1) << _FERN_SHIFT | (pairs.shape[1] - 1 - test) << 1 | (side == 0)
        self.table = np.zeros(task.pixels, np.min_scalar_type(entries.max()))
        """The Grove Table (Table 4), by address."""
        shared = len(np.unique(pairs)) < pairs.size
        self.links = np.zeros(entries.max() + 1 if shared else 0, self.table.dtype)
        """In a forest a pixel may be in many tests. This links each entry to its pixel's next."""
        for address, entry in zip(pairs.flat, entries.flat, strict=True):
            if shared:
                self.links[entry] = self.table[address]
            self.table[address] = entry

    @classmethod
    def load(cls, task: Task, arrays: Arrays) -> Self:
        pairs, outputs = arrays["pairs"], arrays["outputs"]
        ferns, tests, sides = pairs.shape
        shapes = (ferns, 2**tests), (ferns, 2**tests, task.classes)
        if sides != 2 or not 0 < tests <= MAX_TESTS or outputs.shape not in shapes:
            raise ValueError("its tables differ in shape")
        if pairs.dtype.kind != "u" or pairs.max() >= task.pixels:
            raise ValueError("its tests lie outside the sensor")
        if (pairs[..., 0] == pairs[..., 1]).any():
            raise ValueError("a test compares a pixel with itself")
        if outputs.dtype not in (("u1", "u2", "u4") if outputs.ndim == 2 else ("i1", "i4")):
            raise ValueError(f"its outputs are of type {outputs.dtype}")
        if outputs.ndim == 2 and outputs.max() >= task.classes:
            raise ValueError("a fern votes for an unknown class")
        return cls(task, pairs, outputs)

    def to_arrays(self) -> Arrays:
        return {"pairs": self.pairs.astype(np.uint32), "outputs": self.outputs}

    @cached_property
    def costs(self) -> Costs:
        (ferns, tests, _), classes = self.pairs.shape, self.task.classes
        # Eq. 9, which takes a fern's output to be a single vote of ±1.
        cycles = 2 * self.task.pixels + 6 * ferns * tests + 8 * ferns
        if len(self.links):
            cycles += 2 * self.pairs.size
        if self.outputs.ndim == 3:
            cycles += 2 * classes * ferns
        if self.outputs.ndim == 3 or classes > 2:
            cycles += 4 * classes * ferns  # Finding the leader, and testing each rival.
        tables = (self.table, self.links, self.outputs, self.swings)
        return Costs(sum(table.nbytes for table in tables), self.tally().memory.nbytes, cycles)

    def cycles(self, addresses: int) -> int:
        """Each address has the mean cost, as in the arbiter's model of a receiver."""
        return self.costs.worst_cycles * addresses // self.task.pixels

    def tally(self) -> "FernTally":
        return FernTally(self)


class FernTally:
    """The variables of Algorithm 1."""

    def __init__(self, ferns: Ferns) -> None:
        count, leaves = ferns.outputs.shape[:2]
        self.memory = np.zeros(4 * count + 8 * (ferns.task.classes + 1), np.uint8)
        totals, bits = self.memory[: -4 * count], self.memory[-4 * count :]
        self._totals = totals.view(np.int64)
        self._whole_swing = int(ferns.swings.sum()) if len(ferns.swings) else count
        outputs = ferns.outputs.reshape(count, leaves, -1)
        done, result = bits.view(np.uint16).reshape(2, count)
        self._arrays = ferns.table, ferns.links, outputs, ferns.swings, done, result, self._totals
        self.reset()

    def reset(self) -> None:
        self.memory.fill(0)
        self._totals[-1] = self._whole_swing

    def read(self, addresses: NDArray[np.uint32]) -> tuple[int, int]:
        return _classify(addresses, *self._arrays)


@kernel
def find_leaf(ranks: NDArray[Any], pairs: NDArray[Any]) -> int:
    """Evaluate one fern on a whole frame (Figure 4), as training does."""
    leaf = 0
    for test in range(len(pairs)):
        leaf = 2 * leaf + (ranks[pairs[test, 0]] < ranks[pairs[test, 1]])
    return leaf


@kernel
def _classify(
    addresses: NDArray[np.uint32],
    table: NDArray[Any],
    links: NDArray[Any],
    outputs: NDArray[Any],
    swings: NDArray[np.int64],
    done: NDArray[np.uint16],
    result: NDArray[np.uint16],
    totals: NDArray[np.int64],
) -> tuple[int, int]:
    """Algorithm 1, resumable. `totals` has a sum per class for TotalVote, and then FernsToGo."""
    all_done, classes = outputs.shape[1] - 1, len(totals) - 1
    for place in range(len(addresses)):
        address = addresses[place]
        if address >= len(table) or table[address] == 0:
            continue
        entry = np.int64(table[address])
        while entry:
            fern = np.uint32((entry >> _FERN_SHIFT) - 1)
            # Masks replace the paper's test of Done, which would be an unpredictable branch.
            before = done[fern]
            fresh = (1 << (entry >> 1 & MAX_TESTS - 1)) & ~before
            result[fern] |= fresh * (entry & 1)
            done[fern] = before | fresh
            if (fresh != 0) & (before | fresh == all_done):
                if len(swings):
                    for index in range(classes):
                        totals[index] += outputs[fern, result[fern], index]
                    totals[classes] -= swings[fern]
                else:
                    totals[outputs[fern, result[fern], 0]] += 1
                    totals[classes] -= 1
                winner = _certain_winner(totals)
                if winner != UNDECIDED:
                    return place + 1, winner
            entry = np.int64(links[entry] if len(links) else 0)
    return len(addresses), UNDECIDED


@kernel
def _certain_winner(totals: NDArray[np.int64]) -> int:
    """Return the class that wins whatever the open ferns say. A tie goes to the lowest class.

    For two classes that vote, this is the paper's TotalVote > FernsToGo, or TotalVote ≤ −FernsToGo.
    """
    classes, leader = len(totals) - 1, 0
    for index in range(1, classes):
        if totals[index] > totals[leader]:
            leader = index
    for rival in range(classes):
        if rival != leader and totals[rival] + totals[classes] + (rival < leader) > totals[leader]:
            return UNDECIDED
    return leader
