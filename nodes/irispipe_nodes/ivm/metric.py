"""One step of the metric model, as a CPA program.

The paper's relation V + F·G = 0 holds for (kF, G/k) too, so it fixes neither speed nor sign. It is
the linear form of "the events report the change that moving the picture causes", and this model
keeps that statement whole, with two intensity maps. P is fixed to the pixels and integrates the
events V. I is fixed to the scene and is carried along the flow F = Bθ. The relation is P = I.

Intensity is in contrast thresholds, flow in pixels per step, and θ in radians per step.
"""

from collections.abc import Sequence
from math import exp

from irispipe_nodes.cpa.instructions import Program
from irispipe_nodes.cpa.tracing import (
    Registers,
    Value,
    clip,
    maximum,
    minimum,
    sqrt,
    trace,
    where,
)

PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
"""The order in which a symmetric 3×3 matrix is held."""
PLANES = {
    "V": 1,  # The step's ON less OFF events.
    "polarity": 1,  # The sign of each pixel's last events.
    "P": 1,
    "I": 1,
    "B": 6,  # The flow basis, row by row.
    "region": 1,  # 0 on the outermost ring, 1 in the margin and 2 within.
}
SCALARS = {
    "theta": 3,  # Predicted before the step, and corrected by it.
    "haste": 1,  # A blending rate that is high just after a start.
    "M0": 6,  # ΣBᵀB.
    "cells": 1,
    "texture": 6,  # These three add up over steps, for the trust test.
    "energy": 1,
    "unexplained": 1,
}
REVERSAL = 0.5
HOT_PIXEL_LIMIT = 2.0
GRADIENT_FLOOR = 0.3
DAMPING = 1e-4
FASTEST_FLOW = 1.5
RATE_I, RATE_P = 0.1, 0.05
LEAK = exp(-0.007)
LARGEST_MISMATCH = 3.0


def dot(a: Sequence[Value], b: Sequence[Value]) -> Value:
    first, *rest = (x * y for x, y in zip(a, b, strict=True))
    return sum(rest, first)


def smooth(plane: Value) -> Value:
    """S: the filter [1 2 1]/4 along both axes."""
    for dx, dy in ((1, 0), (0, 1)):
        plane = plane.shift(-dx, -dy) + plane.shift(dx, dy) + 2 * plane
    return plane * (1 / 16)


def advect(plane: Value, flow: Sequence[Value]) -> Value:
    """Return plane(x − flow), for flow up to a pixel, by a five-point quartic along each axis."""
    for (dx, dy), component in zip(((1, 0), (0, 1)), flow, strict=True):
        a, b, c, d, e = (plane.shift(k * dx, k * dy) for k in range(-2, 3))
        u = clip(component, -1, 1)
        d1, d2 = 0.5 * (d - b), b + d - 2 * c
        d3, d4 = 0.5 * (e - a) - (d - b), a + e - 2 * c - 4 * d2
        plane = c + u * (0.5 * u * d2 - d1 + (u * u - 1) * (1 / 6) * (0.25 * u * d4 - d3))
    return plane


def _rows(matrix: Sequence[Value]) -> list[list[Value]]:
    xx, xy, xz, yy, yz, zz = matrix
    return [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]


def _solve(matrix: Sequence[Value], vector: Sequence[Value]) -> list[Value]:
    """Solve a symmetric 3×3 system by Cramer's rule."""
    a, b, c = _rows(matrix)
    cofactors = [
        [u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)]
        for u, v in ((b, c), (c, a), (a, b))
    ]
    return [dot(row, vector) / dot(a, cofactors[0]) for row in cofactors]


def integrate_events(r: Registers) -> None:
    """P ← V. A change of polarity counts for more, since a pixel lags when the light turns."""
    polarity = where(r.V, clip(r.V, -1, 1), r.polarity)
    r.change = r.V + REVERSAL * (polarity - r.polarity)
    r.P, r.polarity = r.P + r.change, polarity


def limit_hot_pixels(r: Registers) -> None:
    """P ← its neighbours. No pixel strays far from the middle two of the four."""
    west, east, north, south = (r.P.shift(*step) for step in ((-1, 0), (1, 0), (0, -1), (0, 1)))
    a = maximum(minimum(west, east), minimum(north, south))
    b = minimum(maximum(west, east), maximum(north, south))
    r.P = clip(r.P, minimum(a, b) - HOT_PIXEL_LIMIT, maximum(a, b) + HOT_PIXEL_LIMIT)


def move_image(r: Registers) -> None:
    """F ← θ, and A ← I, F: the scene as θ would leave it."""
    r.F = dot(r.B[:3], r.theta), dot(r.B[3:], r.theta)
    r.A = advect(r.I, r.F)


def take_gradient(r: Registers) -> None:
    """G ← P, A: the gradient of their mean. That of A alone is too weak at the start."""
    both = smooth(r.P + r.A)
    r.G = [0.25 * (both.shift(dx, dy) - both.shift(-dx, -dy)) for dx, dy in ((1, 0), (0, 1))]


def correct_rotation(r: Registers) -> None:
    """θ ← P, A, G: one damped Gauss-Newton step towards P = A, from nine global sums."""
    mismatch, steepness = smooth(r.P - r.A), dot(r.G, r.G)
    weight = where(r.region > 1, steepness / (steepness + GRADIENT_FLOOR), 0)
    j = [dot(r.B[axis::3], r.G) for axis in range(3)]
    normal = [(weight * j[a] * j[b]).sum() for a, b in PAIRS]
    slope = [(weight * j[a] * mismatch).sum() for a in range(3)]
    damped = [m + DAMPING * m0 for m, m0 in zip(normal, r.M0, strict=True)]
    theta = [old - step for old, step in zip(r.theta, _solve(damped, slope), strict=True)]
    rms_flow = sqrt(dot(theta, [dot(row, theta) for row in _rows(r.M0)]) / r.cells)
    r.theta = [angle * (FASTEST_FLOW / maximum(rms_flow, FASTEST_FLOW)) for angle in theta]
    r.texture = [total + m for total, m in zip(r.texture, normal, strict=True)]


def explain_events(r: Registers) -> None:
    """Measure how much of V the motion accounts for."""
    seen, missed = smooth(r.change), smooth(r.change - (r.A - r.I))
    r.energy += where(r.region > 1, seen * seen, 0).sum()
    r.unexplained += where(r.region > 1, missed * missed, 0).sum()


def blend_images(r: Registers) -> None:
    """I ↔ P, by Eq. 1. P's errors stay put while I's move, so blending wears down both."""
    mismatch = r.P - r.A
    scene = LEAK * (r.A + maximum(r.haste, RATE_I) * mismatch)
    pixels = LEAK * (r.P - maximum(r.haste, RATE_P) * mismatch)
    r.P = scene + clip(pixels - scene, -LARGEST_MISMATCH, LARGEST_MISMATCH)
    r.I = where(r.region, scene, r.P)  # New scenery enters at the outermost ring.


RELATIONS = (
    integrate_events,
    limit_hot_pixels,
    move_image,
    take_gradient,
    correct_rotation,
    move_image,
    explain_events,
    blend_images,
)


def program() -> Program:
    return trace(RELATIONS, PLANES, SCALARS)
