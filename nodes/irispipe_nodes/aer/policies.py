"""The six policies by which an arbiter chooses the next event.

Each is called when events wait and the bus is free before `state.now`. It returns the key of the
list whose oldest event goes next, with `state.free` set to the start of that transfer. It returns
`NOT_YET` if an event that has yet to arrive could change the choice.
"""

from typing import Literal, get_args

from irispipe_nodes.aer.bitset import next_member
from irispipe_nodes.aer.requests import Requests, oldest
from irispipe_nodes.aer.state import Rules, State
from irispipe_nodes.jit.kernels import lean_kernel

Policy = Literal["fcfs", "priority", "round-robin", "rows", "scan", "collide"]
POLICIES: tuple[Policy, ...] = get_args(Policy)
FCFS, PRIORITY, ROUND_ROBIN, ROWS, SCAN, COLLIDE = range(len(POLICIES))
NOT_YET = -1


@lean_kernel
def choose(rules: Rules, state: State, requests: Requests) -> int:
    if rules.policy == FCFS:
        return first_come_first_served()
    if rules.policy == PRIORITY:
        return fixed_priority(requests)
    if rules.policy == ROUND_ROBIN:
        return round_robin(state, requests)
    if rules.policy == ROWS:
        return row_bursts(rules, state, requests)
    if rules.policy == SCAN:
        return scan(rules, state, requests)
    return collide(rules, state)


@lean_kernel
def first_come_first_served() -> int:
    """`fcfs`, the M/D/1 queue: all events wait in list 0, in order of arrival."""
    return 0


@lean_kernel
def fixed_priority(requests: Requests) -> int:
    """`priority`, Cobham's non-preemptive priority queue: the lowest address goes first."""
    return next_member(requests.keys, 0)


@lean_kernel
def round_robin(state: State, requests: Requests) -> int:
    """`round-robin`, a rotating priority: the next waiting address after the last one served."""
    address = next_member(requests.keys, state.cursor)
    state.cursor = address + 1
    return address


@lean_kernel
def row_bursts(rules: Rules, state: State, requests: Requests) -> int:
    """`rows`, Boahen's word-serial link: a row's address, then the columns that waited then."""
    while state.free < state.now:
        address = next_member(requests.keys, state.cursor)
        if state.cursor <= address < state.row_end:
            state.cursor = address + 1
            if oldest(requests, address).ticket < state.row_ticket:
                return address
        else:  # The burst is over, so the next row's address is sent.
            state.row_end = address - address % rules.width + rules.width
            state.cursor, state.row_ticket = address, state.next_ticket
            state.free += rules.row_transfer
            state.row_time += rules.row_transfer
    return NOT_YET


@lean_kernel
def scan(rules: Rules, state: State, requests: Requests) -> int:
    """`scan`, time-division multiplexing: every address in turn gets the time of one transfer."""
    address = next_member(requests.keys, state.cursor)
    steps = address - state.cursor + (rules.pixels if address < state.cursor else 0)
    reached = state.free + steps * rules.transfer
    if reached >= state.now:
        return NOT_YET
    state.free, state.cursor = reached, address + 1
    return address


@lean_kernel
def scan_idle_pixels(rules: Rules, state: State) -> None:
    """Move the scanner on to the present, past pixels that had nothing to send."""
    if state.free < state.now:
        steps = (state.now - state.free + rules.transfer - 1) // rules.transfer
        state.free += steps * rules.transfer
        state.cursor = (state.cursor + steps) % rules.pixels


@lean_kernel
def collide(rules: Rules, state: State) -> int:
    """`collide`, Abramson's pure ALOHA: a transfer succeeds if it ends before the next begins."""
    return 0 if state.free + rules.transfer <= state.now else NOT_YET


@lean_kernel
def send_at_once(rules: Rules, state: State) -> bool:
    """Begin a transfer without an arbiter, and return whether it overlaps the one before."""
    overlaps: bool = state.now < state.silent_from
    state.silent_from = state.now + rules.transfer
    return overlaps
