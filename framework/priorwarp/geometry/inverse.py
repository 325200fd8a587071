"""Solves x + u(x) = y point by point, so that every transform has an inverse that matches its stored field."""

from typing import Any

import numpy as np

from priorwarp.geometry.jacobian import triple
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, inline, lift, real
from priorwarp.trilinear import locate, store_vector, vector_and_slopes, vector_at

TOLERANCE = 1e-3
"""In steps of u's grid."""


@inline
def _newton_step(u: Channels, x: Real, y: Real, z: Real, target: Any) -> Any:
    """The squared residual at a point, and the step that would remove it."""
    one = real(1)
    p, q, r = vector_and_slopes(u, locate(u, x, y, z))
    miss = target[0] - x - p[0], target[1] - y - q[0], target[2] - z - r[0]
    size = miss[0] * miss[0] + miss[1] * miss[1] + miss[2] * miss[2]
    a, b, c = (p[1] + one, q[1], r[1]), (p[2], q[2] + one, r[2]), (p[3], q[3], r[3] + one)
    determinant = triple(a, b, c)
    if determinant < real(1e-4):
        return size, miss[0], miss[1], miss[2]
    scale = one / determinant
    return size, triple(miss, b, c) * scale, triple(a, miss, c) * scale, triple(a, b, miss) * scale


@Loop
def _solve(i: Whole, j: Whole, k: Whole, u: Channels, targets: Channels, found: Channels, residual: Volume) -> None:
    target = vector_at(targets, i, j, k)
    x, y, z = target
    best = real(3e38)
    # Damped Newton. Its step is capped, since the slopes hold only within one cell, and the cap follows success.
    cap = real(4)
    for _ in range(100):
        size, dx, dy, dz = _newton_step(u, x, y, z, target)
        if size < best:
            best = size
            store_vector(found, i, j, k, x, y, z)
            if size < real(TOLERANCE * TOLERANCE):
                break
        else:
            cap = cap * real(0.6) if cap > real(0.02) else real(2)
        share = min(real(1), cap / np.sqrt(dx * dx + dy * dy + dz * dz))
        x, y, z = x + share * dx, y + share * dy, z + share * dz
    residual[i, j, k] = np.sqrt(best)


def preimages(u: Array, targets: Array, device: Device) -> tuple[Array, Array]:
    """The x for targets y (dim, ...), and the lengths of x + u(x) - y. All are in steps of u's grid."""
    found, residual = targets.copy(), device.empty(targets.shape[1:])
    views = (lift(array, residual.ndim) for array in (targets, found, residual))
    device.launch(_solve, box(residual.shape), lift(u, len(u)), *views)
    return found, residual
