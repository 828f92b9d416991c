from itertools import pairwise

import numpy as np


def cut_at_random(rows, seed, pieces=40):
    """Cut anything that can be sliced into packets, the first of them empty."""
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(rows) + 1, pieces))
    return [rows[start:stop] for start, stop in pairwise([0, 0, *cuts, len(rows)])]
