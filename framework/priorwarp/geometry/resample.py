"""Resampling as ITK does it: an image reaches half a voxel beyond its outermost centres, and is empty further out."""

import itertools
from collections.abc import Callable

import numpy as np

from priorwarp.compute.sampling import lattice
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.splines import spline_at
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, inline, lift, real
from priorwarp.trilinear import locate, value, vector_at

_RUN = 32_768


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


def _in_runs(
    sample: Callable[[np.ndarray], np.ndarray], positions: np.ndarray, dtype: np.dtype, device: Device
) -> np.ndarray:
    """`sample` on a few positions (dim, n) at a time, so that its temporary arrays stay in the cache."""
    flat, out = positions.reshape(len(positions), -1), np.empty(positions[0].size, dtype)

    def fill(part: slice) -> None:
        for start in range(part.start, part.stop, _RUN):
            run = slice(start, min(start + _RUN, part.stop))
            out[run] = sample(flat[:, run])

    device.host.in_parts(fill, out.size, 10 * out.size)
    return out.reshape(positions.shape[1:])


def _nearest(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    framed = np.pad(np.ascontiguousarray(values), 1)

    def sample(positions: np.ndarray) -> np.ndarray:
        index = np.zeros(positions.shape[1], np.intp)
        for axis, n in zip(positions, framed.shape, strict=True):
            index *= n
            index += np.clip(axis + 1.5, 0, n - 1).astype(np.int32)
        return framed.take(index)

    return sample


def _inside(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.logical_and.reduce([(x >= -0.5) & (x < n - 0.5) for x, n in zip(positions, shape, strict=True)])


def _voted(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The label with the largest linear weight among a cell's corners."""
    framed = np.pad(np.ascontiguousarray(values), (0, 1), "edge")
    corners, last = (
        np.array([*itertools.product((0, 1), repeat=values.ndim)]),
        np.array(values.shape, np.float32)[:, None] - 1,
    )
    offsets = np.ravel_multi_index(tuple(corners.T), framed.shape)

    def sample(positions: np.ndarray) -> np.ndarray:
        held = np.clip(positions, 0, last)
        low = held.astype(np.int32)
        found = framed.take(np.ravel_multi_index(tuple(low), framed.shape) + offsets[:, None])
        result, mixed = found[0], np.flatnonzero((found != found[0]).any(axis=0))
        found, shares = found[:, mixed], held[:, mixed] % 1
        weights = np.where(corners[..., None], shares, 1 - shares).prod(axis=1)
        votes = ((found[:, None] == found) * weights).sum(axis=1)
        result[mixed] = found[votes.argmax(axis=0), np.arange(len(mixed))]
        return result * _inside(positions, values.shape)

    return sample


def labels_at(values: np.ndarray, positions: Array, order: int, device: Device) -> np.ndarray:
    """In their own dtype, at index positions (dim, ...): the nearest voxel's, or for order 1 by vote. Zero outside."""
    return _in_runs((_voted if order else _nearest)(values), device.to_host(positions), values.dtype, device)


def values_at(values: np.ndarray, positions: Array, order: int, device: Device) -> np.ndarray:
    """As float32, by the B-spline of an order that passes through them. Order 0 is the nearest, and 1 is linear."""
    if order == 1:
        return device.to_host(linear_at(device.asarray(values), positions, device))
    values = np.asarray(values, np.float32)
    if order == 0:
        return labels_at(values, positions, 0, device)
    # A spline's filter would spread one NaN over the whole image. It spreads only as far as it does under order 1.
    is_known = np.isfinite(values)
    filled = values if is_known.all() else np.where(is_known, values, values[is_known].mean() if is_known.any() else 0)
    result = device.to_host(spline_at(device.asarray(filled), positions, order, device))
    return result if filled is values else result + values_at(np.where(is_known, 0, np.nan), positions, 1, device)


def nearest_values(values: np.ndarray, source: Grid, target: Grid, device: Device) -> np.ndarray:
    """Values on one grid, at the voxels of another."""
    return labels_at(values, lattice(target.shape, source.inverse @ target.affine, device), 0, device)
