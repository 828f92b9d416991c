"""The kernels that decide which event crosses the bus when. Times are in ticks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from irispipe_nodes.aer.flags import Words, at, next_from
from irispipe_nodes.aer.requests import AHEAD, Indices, count_waiting_before, fetch, pop, push
from irispipe_nodes.jit import lean_kernel

FCFS, PRIORITY, ROUND_ROBIN, ROWS, SCAN, COLLIDE = range(6)
UNLIMITED = 2**62
NONE, LOST, WITHDRAWN = -1, -2, -3
DEPARTURE = np.dtype([("grant", "i8"), ("stamp", "i8"), ("slot", "u4"), ("tag", "u4")], align=True)
"""An event's end. `grant` is `NONE` if it never had the bus, and `stamp` may be `LOST` or
`WITHDRAWN`."""
_CROWD = 100_000
"""With more events waiting than this, their lists no longer fit in a cache."""
RULES = np.dtype(
    [
        (name, "i8")
        for name in (
            *("policy", "width", "pixels", "service", "row_service", "queue", "per_pixel"),
            *("resets", "work", "verdict", "fifo", "stall"),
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
        ("latched", "i8"),  # The first slot that came too late for that burst.
        ("clash_until", "i8"),  # Without an arbiter: when the wires fall silent.
        ("frame", "i8"),
        ("waiting", "i8"),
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
    arrivals: Words,
    addresses: Indices,
    tags: Indices,
    until: int,
    first_slot: int,
    slots: NDArray[Any],
    links: Indices,
    ends: Indices,
    flags: Words,
    held: NDArray[np.bool_],
    fifo: Words,
    departures: NDArray[Any],
) -> int:
    """Admit events, make every grant that no later event could change, and count the departures.

    `until` promises that no event after these is older.
    """
    rule, bus, left = rules[0], state[0], 0
    policy, service, pixels = rule["policy"], rule["service"], rule["pixels"]
    # Without an arbiter, a transfer is safe only once it is over.
    doubt = service - 1 if policy == COLLIDE else 0
    for event in range(len(arrivals) + 1):
        bus["known"] = now = max(bus["known"], arrivals[event] if event < len(arrivals) else until)
        while bus["waiting"] and bus["free"] + doubt < now:
            key = next_from(flags, bus["cursor"])
            if policy == ROWS:
                # Boahen's word-serial link: a row's address, then the columns that waited then.
                if not bus["cursor"] <= key < bus["row_end"]:
                    bus["row_end"] = key - key % rule["width"] + rule["width"]
                    bus["cursor"], bus["latched"] = key, first_slot + event
                    bus["free"] += rule["row_service"]
                    bus["row_time"] += rule["row_service"]
                    continue
                if ends[at(key), 0] >= bus["latched"]:
                    bus["cursor"] = key + 1
                    continue
            grant = bus["free"]
            if policy == SCAN:
                grant += service * (key - bus["cursor"] + pixels * (key < bus["cursor"]))
                if grant >= now:
                    break
            if policy in (ROUND_ROBIN, ROWS, SCAN):
                bus["cursor"] = key + 1
            if bus["waiting"] > _CROWD and key + 2 * AHEAD < len(ends):
                fetch(links, ends[at(key + 2 * AHEAD), 0])
                fetch(links, ends[at(key + 2 * AHEAD - 1), 0])
                fetch(ends, key + 16 * AHEAD)
            slot = pop(links, ends, flags, key)
            if rule["per_pixel"]:
                held[at(key if len(ends) > 1 else np.int64(slots[slot]["address"]))] = False
            bus["waiting"] -= 1
            bus["free"] = bus["crossed"] = stamp = grant + service
            if rule["work"]:
                stamp = _receive(rules, state, fifo, slots[slot]["tag"])
            left = _depart(departures, left, slot, grant, stamp)
        if event == len(arrivals):
            break

        address, slot = np.int64(addresses[event]), first_slot + event
        request = slots[at(slot)]
        request["arrival"], request["address"], request["tag"] = (
            arrivals[event],
            address,
            tags[event],
        )
        if len(ends) > 1 and event + 2 * AHEAD < len(arrivals):
            fetch(ends, addresses[at(event + 2 * AHEAD)])
            if bus["waiting"] > _CROWD:
                fetch(links, ends[at(addresses[at(event + AHEAD)]), 1])
        bus["unordered"] += arrivals[event] < bus["newest"]
        bus["newest"] = max(bus["newest"], arrivals[event])
        clash = policy == COLLIDE and now < bus["clash_until"]
        bus["clash_until"] = now + service
        if clash or (rule["resets"] and tags[event] > bus["frame"]):
            bus["frame"] = max(bus["frame"], tags[event])
            bus["collided"] += (bus["waiting"] + 1) * clash
            bus["withdrawn"] += bus["waiting"] * (not clash)
            for _ in range(bus["waiting"]):
                lost = pop(links, ends, flags, next_from(flags, 0))
                held[slots[lost]["address"]] = False
                left = _depart(departures, left, lost, NONE, LOST if clash else WITHDRAWN)
            bus["waiting"] = 0
        if policy != SCAN:
            bus["free"] = max(bus["free"], now)
        elif bus["free"] < now:  # The scanner has passed only pixels that had nothing to send.
            steps = (now - bus["free"] + service - 1) // service
            bus["free"] += steps * service
            bus["cursor"] = (bus["cursor"] + steps) % pixels
        # One of the events that find the bus free goes at once, and takes no place in the queue.
        queued = bus["waiting"] + ((policy == SCAN) | (bus["free"] > now))
        if clash or queued > rule["queue"] or (rule["per_pixel"] and held[at(address)]):
            bus["queue_full"] += not clash
            left = _depart(departures, left, slot, NONE, LOST)
            continue
        if rule["per_pixel"]:
            held[at(address)] = True
        push(links, ends, flags, address * (len(ends) > 1), slot)
        bus["waiting"] += 1
        bus["queue_peak"] = max(bus["queue_peak"], queued)
    return left


@lean_kernel
def _depart(departures: NDArray[Any], count: int, slot: int, grant: int, stamp: int) -> int:
    row = departures[at(count)]
    row["slot"], row["grant"], row["stamp"] = slot, grant, stamp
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


@lean_kernel
def account(
    state: NDArray[Any],
    departures: NDArray[Any],
    reorders: bool,
    slots: NDArray[Any],
    gone: Words,
    gone_counts: Indices,
    stamps: Words,
    addresses: Indices,
    tags: Indices,
) -> int:
    """Add up the departures' waits and inversions, copy out those delivered, and count them.

    This is a loop of its own so that its scattered reads can be fetched ahead.
    """
    bus, sent = state[0], 0
    for index in range(len(departures)):
        soon = np.int64(departures[at(min(index + 4 * AHEAD, len(departures) - 1))]["slot"])
        fetch(slots, soon)
        fetch(gone, soon >> 6)
        fetch(gone_counts, soon >> 6)
        departure = departures[index]
        slot, request = np.int64(departure["slot"]), slots[departure["slot"]]
        departure["tag"] = request["tag"]
        overtaken = count_waiting_before(gone, gone_counts, slot) if reorders else 0
        gone[at(slot >> 6)] |= 1 << (slot & 63)
        if departure["grant"] != NONE:
            bus["granted"] += 1
            bus["inversions"] += overtaken
            bus["wait_sum"] += departure["grant"] - request["arrival"]
            bus["wait_max"] = max(bus["wait_max"], departure["grant"] - request["arrival"])
        if departure["stamp"] >= 0:
            stamps[at(sent)], addresses[at(sent)] = departure["stamp"], request["address"]
            tags[at(sent)] = request["tag"]
            sent += 1
    return sent
