"""A direct evaluation of each method on whole images, sharing no code with the streamed one."""

import numpy as np


def read_cifar(path):
    """Return gray images as rows, and labels."""
    records = np.fromfile(path, np.uint8).reshape(-1, 3073).astype(np.int16)
    return records[:, 1:1025] + records[:, 1025:2049] + records[:, 2049:], records[:, 0]


def leaves(gray, pairs):
    """Figure 4: compare intensities. Of equal pixels the lower address counts as brighter."""
    gray = gray.reshape(len(gray), -1)
    first, second = pairs[..., 0], pairs[..., 1]
    tests = (gray[:, first] > gray[:, second]) | (
        (gray[:, first] == gray[:, second]) & (first < second)
    )
    return tests @ 2 ** np.arange(pairs.shape[1])[::-1]


def classify(gray, pairs, outputs):
    """Return the index of the class with most votes, or the best score, once every fern is in."""
    votes = outputs[np.arange(len(pairs)), leaves(gray, pairs)]
    if outputs.ndim == 3:
        return votes.sum(axis=1, dtype=np.int64).argmax(axis=1)
    return np.stack([(votes == c).sum(axis=1) for c in range(votes.max() + 1)]).argmax(axis=0)


def classify_cells(gray, arrays):
    """Follow the manual's account of cells on one image. Return the class and addresses read."""
    ranks = np.argsort(np.argsort(-gray.ravel().astype(int), kind="stable")).reshape(gray.shape)
    side, regions = max(1, int(gray.size**0.5) // 28), int(arrays["regions"])
    totals = 0
    for (time, margin), table in zip(arrays["exits"], arrays["scores"], strict=True):
        ago = np.pad(np.maximum(time - ranks, 0), [(0, -n % side) for n in gray.shape])
        ago = ago.reshape(len(ago) // side, side, -1, side).sum(axis=(1, 3))
        leads = ago * (2**48 // (side**2 * gray.size)) >> 36
        totals, first = totals // 2 + np.zeros(table.shape[1], int), 0
        for shape in arrays["shapes"].astype(int):
            spans = leads.shape - shape.max(axis=0)
            counts = np.minimum(regions, spans)
            for place in np.ndindex(*spans):
                if (four := leads[*(shape + place).T]).any():
                    down, across = (2 * np.array(place) + 1) * counts // (2 * spans)
                    totals += table[(first + down * counts[1] + across) * 120 + cell_leaf(four)]
            first += counts.prod()
        second, best = np.sort(totals)[-2:]
        if best - second >= margin:
            return totals.argmax(), time
    raise AssertionError("the frame ended undecided")


def cell_leaf(leads):
    waiting, choices = [3, 2, 1, 0], []
    for pixel in sorted(range(4), key=lambda pixel: -leads[pixel])[: min(3, (leads > 0).sum())]:
        choices.append(waiting.index(pixel))
        waiting.remove(pixel)
    order = 10 * choices[0]
    if len(choices) > 1:
        order += 1 + 3 * choices[1] + (1 + choices[2] if len(choices) > 2 else 0)
    return 40 * np.searchsorted([280, 880], np.ptp(leads)) + order


def algorithm_1(addresses, pairs, outputs):
    """The paper's pseudo-code for two classes. Return the class and the addresses it read."""
    grove = {int(pairs[m, t, side]): (m, t, side == 0) for m, t, side in np.ndindex(pairs.shape)}
    results = [{} for _ in pairs]
    total_vote, ferns_to_go = 0, len(pairs)
    for read, address in enumerate(addresses, 1):
        if address not in grove:
            continue
        m, t, comp = grove[address]
        if t in results[m]:
            continue
        results[m][t] = comp
        if len(results[m]) == pairs.shape[1]:
            k = int("".join(str(int(bit)) for _, bit in sorted(results[m].items())), 2)
            total_vote += 1 if outputs[m, k] else -1
            ferns_to_go -= 1
        if total_vote > ferns_to_go:
            return 1, read
        if total_vote <= -ferns_to_go:
            return 0, read
    raise AssertionError("the frame ended undecided")
