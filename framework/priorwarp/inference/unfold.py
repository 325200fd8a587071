"""Keeps a flow from folding.

The exact flow of a smooth velocity cannot fold. Sampled on a grid and interpolated, it can where it shears hard.
"""

import itertools

import numpy as np

from priorwarp.compute.linear import blur
from priorwarp.compute.sampling import Sampling
from priorwarp.geometry.jacobian import least_determinants
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.transform import Transform
from priorwarp.loops import Array

LEAST = (0.005, 0.02, 0.05, 0.1, 0.2)
"""The smallest determinant allowed at a cell's corner. A cell can fold within, and then the next bound is tried."""


def unfolded(
    velocity: Array, transform: Transform, device: Device, least: float = LEAST[0]
) -> tuple[Array, Array, int]:
    """Smooth the velocity along the paths of folded nodes until none is left. All is in steps of its grid.

    Returns the velocity, its displacement, and how many nodes were folded at first.
    """
    xp, shape, first = device.xp, velocity.shape[1:], 0
    for attempt in itertools.count():
        displacement = transform.deform(velocity, device).displacement
        folded = xp.nonzero(least_determinants(displacement, device) < least)
        if not len(folded[0]):
            break
        first = first or len(folded[0])
        nodes, moves = xp.stack(folded), displacement[:, *folded]
        paths = device.asarray(xp.concatenate([nodes + share * moves for share in np.linspace(0, 1, 6)], axis=1))
        marks = Sampling(shape, paths, device).adjoint(xp.ones((1, paths.shape[1]), dtype=np.float32))
        # The blur widens, ever faster, until it succeeds. In the limit it leaves a constant, which cannot fold.
        sigma = 0.6 * 1.02 ** (attempt**2)
        around = blur(shape, sigma, device)
        share = xp.minimum(around.apply(marks)[0] * (2 * sigma) ** len(shape) * 0.4 * 1.3**attempt, 1)
        change = around.apply(velocity)
        change -= velocity
        velocity = device.elementwise(xp.add, velocity, device.elementwise(xp.multiply, change, share, out=change))
    return velocity, displacement, first
