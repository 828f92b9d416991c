"""A slow model of a link that steps through every nanosecond, written apart from the kernel."""

from collections import Counter


def simulate(events, design, width, pixels, resets):
    """Take (t_ns, address, tag) rows, and return those delivered, with `lost`, and some counts."""
    service, policy, receiver = round(1e9 / design.rate_hz), design.policy, design.receiver
    if policy == "collide":
        times = [event[0] for event in events]
        out, lost = [], Counter()
        for t, address, tag in events:
            if sum(abs(other - t) < service for other in times) == 1:
                out.append((t + service, address, tag, lost[tag]))
            else:
                lost[tag] += 1
        return out, {"collided": lost.total()}
    coming, waiting, burst, out, counts = list(enumerate(events)), [], [], [], Counter()
    now = free = events[0][0]
    cursor = newest_tag = done = 0
    fifo, done_tag, lost = [], None, Counter()

    def after(start):
        return min(waiting, key=lambda entry: ((entry[1][1] - start) % pixels, entry[0]))

    while coming or waiting:
        while coming and coming[0][1][0] == now:
            _, (_, address, tag) = entry = coming.pop(0)
            if resets and tag > newest_tag:
                counts["withdrawn"] += len(waiting)
                waiting, burst, newest_tag = [], [], tag
            if design.queue == "pixel":
                full = any(other[1][1] == address for other in waiting)
            else:
                idle = free <= now and policy != "scan"
                full = design.queue is not None and len(waiting) >= design.queue + idle
            counts["queue_full"] += full
            lost[tag] += full
            waiting += [] if full else [entry]
        chosen = None
        if free <= now and policy == "scan":
            chosen = next((entry for entry in waiting if entry[1][1] == cursor), None)
            cursor, free = (cursor + 1) % pixels, now + service
        elif free <= now and waiting and policy == "rows" and not burst:
            cursor = after(-(-cursor // width) * width)[1][1]
            columns = range(cursor, cursor - cursor % width + width)
            burst = [after(a) for a in columns if after(a)[1][1] == a]
            free = now + service * design.row_words
        elif free <= now and waiting:
            if policy == "rows":
                chosen = burst.pop(0)
            else:
                chosen = waiting[0] if policy == "fcfs" else after(cursor * (policy != "priority"))
            cursor = chosen[1][1] + 1
        if chosen:
            counts["inversions"] += waiting.index(chosen)
            counts["wait_max_ns"] = max(counts["wait_max_ns"], now - chosen[1][0])
            waiting.remove(chosen)
            free = stamp = now + service
            if receiver:
                fifo = [begin for begin in fifo if begin > stamp]
                if len(fifo) == receiver.fifo:
                    counts["fifo_full"] += 1
                    lost[chosen[1][2]] += 1
                    continue
                if done_tag is None or chosen[1][2] > done_tag:
                    done += receiver.cycles_per_verdict * (done_tag is not None)
                    done_tag = chosen[1][2]
                fifo += [done] if done > stamp else []
                counts["fifo_peak"] = max(counts["fifo_peak"], len(fifo))
                if len(fifo) == receiver.fifo and receiver.when_fifo_full == "stall":
                    free = max(free, fifo[0] - service)
                done = max(done, stamp) + receiver.cycles_per_address
                stamp = done + receiver.cycles_per_verdict
            out.append((stamp, *chosen[1][1:], lost[chosen[1][2]]))
        now += 1
    return out if design.can_lose else [row[:3] for row in out], counts
