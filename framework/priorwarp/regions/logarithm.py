"""The stationary velocity whose flow is a given displacement, by taking square roots until little is left."""

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import Sampling, lattice
from priorwarp.errors import InputError
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.warning import warn

_ITERATIONS = (16, 8, 4, 3, 2, 2, 1)
"""For each root. Later ones are nearer to the identity, and so to half of the one before."""
_TOLERANCE = 0.1


def _square(affine: np.ndarray, rest: Array, nodes: Array, device: Device) -> Array:
    """With ψ(x) = affine x + rest(x), what ψ∘ψ adds to its affine part. `nodes` is that part at the nodes."""
    return mix(affine[:-1, :-1], rest, device) + Sampling(rest.shape[1:], nodes + rest, device).apply(rest)


def logarithm(displacement: np.ndarray, grid: Grid, name: str, device: Device) -> np.ndarray:
    """Both are (dim, *grid.shape) in mm. The map's affine part is kept apart, so that it goes on beyond the grid."""
    from scipy.linalg import expm, logm

    shape, identity = grid.shape, np.eye(grid.dim + 1)
    steps = mix(np.linalg.inv(grid.axes), device.asarray(displacement), device)
    rows = np.vstack([np.indices(shape).reshape(grid.dim, -1), np.ones(grid.size)])
    linear = np.zeros_like(identity)
    linear[:-1] = np.linalg.solve(rows @ rows.T, rows @ device.to_host(steps).reshape(grid.dim, -1).T).T
    if any(value.real <= 1e-6 and abs(value.imag) < 1e-3 for value in np.linalg.eigvals(identity + linear)):
        raise InputError(f"{name} mirrors, flattens or half turns the image, so it is the flow of no velocity.")
    generator = np.real(logm(identity + linear))
    rest = whole = steps - lattice(shape, linear, device)
    roots = [expm(generator / 2**n) for n in range(1, len(_ITERATIONS) + 1)]
    for root, iterations in zip(roots, _ITERATIONS, strict=True):
        nodes, squared, rest = lattice(shape, root, device), rest, rest / 2
        for _ in range(iterations):
            rest += 0.4 * (squared - _square(root, rest, nodes, device))
    velocity = lattice(shape, generator, device) + 2 ** len(roots) * rest
    for root in reversed(roots):
        rest = _square(root, rest, lattice(shape, root, device), device)
    miss, size = (device.dot(each, each) ** 0.5 for each in (rest - whole, steps))
    if not np.isfinite(miss) or miss > size:
        raise InputError(f"{name}: no velocity was found whose flow it is. Does it fold, or hold positions?")
    if miss > _TOLERANCE * size:
        warn(f"{name}: the flow of its logarithm misses it by {miss / size:.0%}. It may fold or tear.")
    return device.to_host(mix(grid.axes, velocity, device))
