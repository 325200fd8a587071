"""Resampling as ITK does it: an image reaches half a voxel beyond its outermost centres, and is empty further out."""

import numpy as np

from priorwarp.compute.sampling import lattice
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, inline, lift, real
from priorwarp.trilinear import locate, value, vector_at


@inline
def _within(x: Real, length: Whole) -> bool:
    return x >= real(-0.5) and x < real(length) - real(0.5)


@Loop
def _resample(i: Whole, j: Whole, k: Whole, source: Channels, positions: Channels, out: Volume) -> None:
    x, y, z = vector_at(positions, i, j, k)
    if _within(x, source.shape[1]) and _within(y, source.shape[2]) and _within(z, source.shape[3]):
        out[i, j, k] = value(source, 0, locate(source, x, y, z))
    else:
        out[i, j, k] = real(0)


def linear_at(values: Array, positions: Array, device: Device) -> Array:
    """Interpolate at index positions (dim, ...). Zero outside."""
    out = device.empty(positions.shape[1:])
    arguments = lift(values[None], values.ndim), lift(positions, out.ndim), lift(out, out.ndim)
    device.launch(_resample, box(out.shape), *arguments)
    return out


def nearest_at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The nearest voxel's value, in its own dtype, at index positions (dim, ...). Zero outside."""
    framed = np.pad(values, 1)
    indices = [np.clip(axis + 1.5, 0, n - 1).astype(np.int32) for axis, n in zip(positions, framed.shape, strict=True)]
    return framed[tuple(indices)]


def nearest_values(values: np.ndarray, source: Grid, target: Grid, device: Device) -> np.ndarray:
    """Values on one grid, at the voxels of another."""
    return nearest_at(values, device.to_host(lattice(target.shape, source.inverse @ target.affine, device)))
