"""A direct evaluation of a Grove on whole images, sharing no code with the streamed one."""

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
    """Return the index of the class with most votes once every fern has voted."""
    votes = outputs[np.arange(len(pairs)), leaves(gray, pairs)]
    return np.stack([(votes == c).sum(axis=1) for c in range(votes.max() + 1)]).argmax(axis=0)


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
