"""The kernels that decide which event crosses the bus when. Times are in ticks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.aer.flags import Words, at, next_from
from irispipe_nodes.aer.requests import (
    AHEAD,
    CROWD,
    Indices,
    fetch,
    fetch_last,
    fetch_lists,
    fetch_slot,
    pop,
    push,
)
from irispipe_nodes.aer.tickets import count_overtaken
from irispipe_nodes.jit.kernels import lean_kernel

FCFS, PRIORITY, ROUND_ROBIN, ROWS, SCAN, COLLIDE = range(6)
UNLIMITED = 2**62
LOST = -1
DEPARTURE = np.dtype(
    [("stamp", "i8"), ("arrival", "i8"), ("address", "u4"), ("tag", "u4")], align=True
)
"""An event's end. `stamp` is when it was delivered, or `LOST`."""
RULES = np.dtype(
    [
        (name, "i8")
        for name in (
            *("policy", "width", "pixels", "service", "row_service", "queue", "per_pixel"),
            *("resets", "work", "verdict", "fifo", "stall"),
            *("zero_ns", "ticks_per_ns", "reorders"),
        )
    ]
)
STATE = np.dtype(
    [
        ("known", "i8"),  # Every event before this has arrived.
        ("newest", "i8"),  # The latest timestamp.
        ("free", "i8"),  # The earliest time for the next grant.
        ("cursor", "i8"),  # Where a search goes on, or the address that the scanner reaches next.
        ("row_end", "i8"),  # The address after the row whose burst is under way.
        ("latched", "i8"),  # The first ticket that came too late for that burst.
        ("clash_until", "i8"),  # Without an arbiter: when the wires fall silent.
        ("frame", "i8"),
        ("waiting", "i8"),
        ("slots_used", "i8"),  # The most that ever waited.
        ("ticket", "i8"),  # The next to be given out.
        ("done", "i8"),  # When the receiver will have emptied its FIFO.
        ("done_frame", "i8"),
        ("fifo_first", "i8"),
        ("fifo_end", "i8"),
        ("crossed", "i8"),  # When the last transfer ended.
        ("wait_sum", "f8"),  # One running sum, so that packet boundaries can't change it.
        *((name, "i8") for name in ("wait_max", "row_time", "stalled", "queue_peak", "fifo_peak")),
        *((name, "i8") for name in ("granted", "inversions", "unordered")),
        *((name, "i8") for name in ("queue_full", "collided", "fifo_full", "withdrawn")),
    ]
)


@lean_kernel
def arbitrate(
    rules: NDArray[Any],
    state: NDArray[Any],
    t_ns: Words,
    addresses: Indices,
    tags: Indices,
    until: int,
    slots: NDArray[Any],
    spare: Indices,
    ends: Indices,
    flags: Words,
    fronts: Indices,
    gone: Words,
    gone_counts: Indices,
    returned: Words,
    held: Words,
    fifo: Words,
    departures: NDArray[Any],
) -> int:
    """Admit events, make every grant that no later event could change, and count the departures.

    `until` promises that no event after these is older. `held` has a bit for each pixel that has an
    event waiting, and `returned` collects the tickets of those that leave. Grants stop once
    `departures` is full, so with events it needs room for all.
    """
    rule, bus = rules[0], state[0]
    left = handed = fetched = 0  # Rows of `departures` and `returned`, and grants prefetched.
    policy, service, pixels = rule["policy"], rule["service"], rule["pixels"]
    reorders, per_pixel = rule["reorders"] != 0, rule["per_pixel"] != 0
    # Without an arbiter, a transfer is safe only once it is over.
    doubt = service - 1 if policy == COLLIDE else 0
    depth = 32 if policy == PRIORITY else 1  # It alone serves a whole list before the next.
    for event in range(len(t_ns) + 1):
        more = event < len(t_ns)
        arrival = (t_ns[event] - rule["zero_ns"]) * rule["ticks_per_ns"] if more else until
        bus["known"] = now = max(bus["known"], arrival)
        while bus["waiting"] and bus["free"] + doubt < now and left < len(departures):
            key = next_from(flags, bus["cursor"]) if reorders else 0
            if policy == ROWS:
                # Boahen's word-serial link: a row's address, then the columns that waited then.
                if not bus["cursor"] <= key < bus["row_end"]:
                    bus["row_end"] = key - key % rule["width"] + rule["width"]
                    bus["cursor"], bus["latched"] = key, bus["ticket"]
                    bus["free"] += rule["row_service"]
                    bus["row_time"] += rule["row_service"]
                    continue
                if slots[ends[at(key), 0]]["ticket"] >= bus["latched"]:
                    bus["cursor"] = key + 1
                    continue
            grant = bus["free"]
            if policy == SCAN:
                grant += service * (key - bus["cursor"] + pixels * (key < bus["cursor"]))
                if grant >= now:
                    break
            if policy in (ROUND_ROBIN, ROWS, SCAN):
                bus["cursor"] = key + 1
            if reorders and bus["waiting"] > CROWD and handed >= fetched:
                fetched = handed + fetch_lists(slots, ends, flags, key, depth, fronts)
            bus["waiting"] -= 1
            request = slots[pop(slots, spare, ends, flags, key, bus["waiting"])]
            if per_pixel:
                _release(held, request["address"])
            returned[at(handed)], handed = request["ticket"], handed + 1
            bus["granted"] += 1
            bus["wait_sum"] += grant - request["arrival"]
            bus["wait_max"] = max(bus["wait_max"], grant - request["arrival"])
            bus["free"] = bus["crossed"] = stamp = grant + service
            if rule["work"]:
                stamp = _receive(rules, state, fifo, request["tag"])
            departures[at(left)]["arrival"] = request["arrival"]
            left = _depart(departures, left, stamp, request["address"], request["tag"])
        if not more:
            break

        address, tag = np.int64(addresses[event]), tags[event]
        if reorders and event + 2 * AHEAD < len(t_ns):
            fetch(ends, addresses[at(event + 2 * AHEAD)])
            if bus["waiting"] > CROWD and not per_pixel:
                fetch_last(slots, ends, flags, addresses[at(event + AHEAD)])
        bus["unordered"] += arrival < bus["newest"]
        bus["newest"] = max(bus["newest"], arrival)
        clash = policy == COLLIDE and now < bus["clash_until"]
        bus["clash_until"] = now + service
        if clash or (rule["resets"] and tag > bus["frame"]):
            bus["frame"] = max(bus["frame"], tag)
            bus["collided"] += (bus["waiting"] + 1) * clash
            bus["withdrawn"] += bus["waiting"] * (not clash)
            while bus["waiting"]:
                bus["waiting"] -= 1
                request = slots[pop(slots, spare, ends, flags, next_from(flags, 0), bus["waiting"])]
                _release(held, request["address"])
                returned[at(handed)], handed = ~np.int64(request["ticket"]), handed + 1
                if clash:
                    left = _depart(departures, left, LOST, request["address"], request["tag"])
        if policy != SCAN:
            bus["free"] = max(bus["free"], now)
        elif bus["free"] < now:  # The scanner has passed only pixels that had nothing to send.
            steps = (now - bus["free"] + service - 1) // service
            bus["free"] += steps * service
            bus["cursor"] = (bus["cursor"] + steps) % pixels
        # One of the events that find the bus free goes at once, and takes no place in the queue.
        queued = bus["waiting"] + ((policy == SCAN) | (bus["free"] > now))
        if clash or queued > rule["queue"] or (per_pixel and not _hold(held, address)):
            bus["queue_full"] += not clash
            left = _depart(departures, left, LOST, address, tag)
            continue
        if bus["slots_used"] > max(CROWD, bus["waiting"] + AHEAD):  # Freed long ago, in any order.
            fetch_slot(slots, spare[at(bus["waiting"] + AHEAD)])
        slot = np.int64(spare[at(bus["waiting"])])
        request = slots[at(slot)]
        request["arrival"], request["address"], request["tag"] = arrival, address, tag
        request["ticket"] = bus["ticket"]
        push(slots, ends, flags, address * reorders, slot)
        bus["ticket"] += reorders
        bus["waiting"] += 1
        bus["slots_used"] = max(bus["slots_used"], bus["waiting"])
        bus["queue_peak"] = max(bus["queue_peak"], queued)
    if reorders:
        bus["inversions"] += count_overtaken(gone, gone_counts, returned[:handed])
    return left


@lean_kernel
def _hold(held: Words, address: Any) -> Any:
    """Set a pixel's bit, and return whether it was clear."""
    word, bit = held[at(address >> 6)], 1 << (address & 63)
    held[at(address >> 6)] = word | bit
    return word & bit == 0


@lean_kernel
def _release(held: Words, address: Any) -> None:
    held[at(address >> 6)] &= ~(1 << (address & 63))


@lean_kernel
def _depart(departures: NDArray[Any], count: int, stamp: int, address: Any, tag: Any) -> int:
    row = departures[at(count)]
    row["stamp"], row["address"], row["tag"] = stamp, address, tag
    return count + 1


@lean_kernel
def _receive(rules: NDArray[Any], state: NDArray[Any], fifo: Words, frame: int) -> int:
    """Take the address that has just crossed. Return when a verdict on it could be out, or `LOST`.

    `fifo` holds the time at which the receiver takes each address out.
    """
    rule, bus = rules[0], state[0]
    while bus["fifo_first"] < bus["fifo_end"] and fifo[bus["fifo_first"]] <= bus["crossed"]:
        bus["fifo_first"] += 1
    if bus["fifo_end"] - bus["fifo_first"] >= rule["fifo"]:
        bus["fifo_full"] += 1
        return LOST
    if frame > bus["done_frame"]:
        bus["done"] += rule["verdict"] * (bus["done_frame"] >= 0)
        bus["done_frame"] = frame
    if bus["done"] > bus["crossed"]:
        fifo[bus["fifo_end"]] = bus["done"]
        bus["fifo_end"] += 1
        depth = bus["fifo_end"] - bus["fifo_first"]
        bus["fifo_peak"] = max(bus["fifo_peak"], depth)
        if rule["stall"] and depth == rule["fifo"]:
            # The next transfer may end just as the oldest address is taken out.
            pause = max(fifo[bus["fifo_first"]] - rule["service"] - bus["free"], 0)
            bus["free"] += pause
            bus["stalled"] += pause
    bus["done"] = min(max(bus["done"], bus["crossed"]) + rule["work"], UNLIMITED)
    stamp: int = bus["done"] + rule["verdict"]
    return stamp
