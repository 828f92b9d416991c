"""The queue of events that wait for the bus.

Each event has a slot in a pool, and the events of one key form a linked list, oldest first. The key
is the address, or 0 if the policy ignores addresses.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.aer.bitset import Bitset, add, contains, empty_bitset, remove
from irispipe_nodes.aer.inversions import (
    Tickets,
    count_waiting_before,
    hand_in,
    new_tickets,
    renumber,
)
from irispipe_nodes.aer.state import Indices, Rules, State
from irispipe_nodes.jit.indexing import at
from irispipe_nodes.jit.kernels import lean_kernel

_SLOT = np.dtype(
    [("next", "u4"), ("ticket", "u4"), ("arrival", "i8"), ("address", "u4"), ("tag", "u4")],
    align=True,
)
_LIST = np.dtype([("first", "u4"), ("last", "u4")], align=True)


class Requests(NamedTuple):
    slots: NDArray[Any]
    free_slots: Indices
    """A stack: with n events waiting, the entries from n on name the free slots."""
    lists: NDArray[Any]
    """The first and last slot of each key's list."""
    keys: Bitset
    """The keys whose lists are not empty."""
    pixel_waits: NDArray[np.bool_]
    """With a queue of one event per pixel: whether each pixel has an event waiting."""
    tickets: Tickets


def no_requests(rules: Rules) -> Requests:
    keys = rules.pixels if rules.reorders else 1
    return Requests(
        slots=np.empty(0, _SLOT),
        free_slots=np.empty(0, np.uint32),
        lists=np.zeros(keys, _LIST),
        keys=empty_bitset(keys),
        pixel_waits=np.zeros(rules.pixels, np.bool_),
        tickets=new_tickets(64),
    )


def with_room(requests: Requests, state: State, more: int) -> Requests:
    """Return the same queue, with slots and tickets for `more` further events."""
    waiting, used = int(state["waiting"]), int(state["slots_used"])
    if waiting + more > len(requests.slots):
        capacity = max(2 << (waiting + more).bit_length(), 256)
        slots, free_slots = np.empty(capacity, _SLOT), np.arange(capacity, dtype=np.uint32)
        slots[:used], free_slots[:used] = requests.slots[:used], requests.free_slots[:used]
        requests = requests._replace(slots=slots, free_slots=free_slots)
    if state["next_ticket"] + more >= requests.tickets.capacity:
        renumber(requests.tickets, requests.slots[:used])
        state["row_ticket"] = count_waiting_before(requests.tickets, int(state["row_ticket"]))
        state["next_ticket"] = min(state["next_ticket"], waiting)
        requests = requests._replace(tickets=new_tickets(2 * len(requests.slots)))
    return requests


def waiting_tags(requests: Requests, waiting: int) -> Indices:
    return np.delete(requests.slots["tag"], requests.free_slots[waiting:])


@lean_kernel
def push(
    rules: Rules, state: State, requests: Requests, arrival: int, address: int, tag: int
) -> None:
    """Put an event last in its key's list."""
    slot, key = requests.free_slots[at(state.waiting)], address if rules.reorders else 0
    request, ends = requests.slots[slot], requests.lists[at(key)]
    request.arrival, request.address, request.tag = arrival, address, tag
    request.ticket = state.next_ticket
    if contains(requests.keys, key):
        requests.slots[ends.last].next = slot
    else:
        add(requests.keys, key)
        ends.first = slot
    ends.last = slot
    if rules.one_per_pixel:
        requests.pixel_waits[at(address)] = True
    state.next_ticket += rules.reorders
    state.waiting += 1
    state.slots_used = max(state.slots_used, state.waiting)


@lean_kernel
def oldest(requests: Requests, key: int) -> Any:
    """Return the first event of a key's list."""
    return requests.slots[requests.lists[at(key)].first]


@lean_kernel
def pop(rules: Rules, state: State, requests: Requests, key: int) -> Any:
    """Take the first event out of a key's list. It can be read until the next `push`."""
    request, ends = oldest(requests, key), requests.lists[at(key)]
    state.waiting -= 1
    requests.free_slots[at(state.waiting)] = ends.first
    if ends.first == ends.last:
        remove(requests.keys, key)
    else:
        ends.first = request.next
    if rules.one_per_pixel:
        requests.pixel_waits[request.address] = False
    if rules.reorders:
        hand_in(requests.tickets, np.int64(request.ticket))
    return request
