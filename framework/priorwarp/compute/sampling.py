"""Reading gridded arrays at other grids and at scattered points."""

import functools
from collections.abc import Sequence

import numpy as np

from priorwarp.compute.linear import LinearMap, Separable, linear_weights
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Whole, box, lift
from priorwarp.trilinear import deposit, locate, value, vector_at


@Loop
def _gather(i: Whole, j: Whole, k: Whole, source: Channels, positions: Channels, out: Channels) -> None:
    x, y, z = vector_at(positions, i, j, k)
    cell = locate(source, x, y, z)
    for c in range(source.shape[0]):
        out[c, i, j, k] = value(source, c, cell)


@Loop
def _scatter(i: Whole, j: Whole, k: Whole, amounts: Channels, positions: Channels, out: Channels) -> None:
    x, y, z = vector_at(positions, i, j, k)
    cell = locate(out, x, y, z)
    for c in range(out.shape[0]):
        deposit(out, c, cell, amounts[c, i, j, k])


class Sampling(LinearMap):
    """Linear interpolation of arrays (channels, *shape) at index positions (dim, ...). Edge values hold outside."""

    def __init__(self, shape: tuple[int, ...], positions: Array, device: Device) -> None:
        self.shape, self.layout, self.device = shape, positions.shape[1:], device
        self.positions = lift(positions, len(self.layout))

    def apply(self, x: Array) -> Array:
        out = self.device.empty((len(x), *self.layout))
        arguments = lift(x, len(self.shape)), self.positions, lift(out, len(self.layout))
        self.device.launch(_gather, box(self.layout), *arguments)
        return out

    def adjoint(self, y: Array) -> Array:
        out = self.device.zeros((len(y), *self.shape))
        arguments = lift(y, len(self.layout)), self.positions, lift(out, len(self.shape))
        self.device.launch(_scatter, box(self.layout), *arguments, reach=self.layout[0])
        return out


class SeparableAt(LinearMap):
    """From arrays (channels, a, b, c) to (channels, n): point i sums them against rows[0][i] ⊗ rows[1][i] ⊗ ...."""

    def __init__(self, rows: Sequence[np.ndarray], device: Device) -> None:
        self.first, *self.others = (device.asarray(matrix) for matrix in rows)
        self.shape, self.device = tuple(matrix.shape[1] for matrix in rows), device

    def _rest(self) -> Array:
        """(n, b c): the product of the rows of the axes after the first."""
        return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), self.others)

    def apply(self, x: Array) -> Array:
        rest, planes = self._rest(), x.reshape(len(x), self.shape[0], -1)
        return self.device.asarray(((planes @ rest.T) * self.first.T).sum(axis=1))

    def adjoint(self, y: Array) -> Array:
        return ((y[:, None] * self.first.T) @ self._rest()).reshape(len(y), *self.shape)


def axis_weights(source: Grid, points: np.ndarray) -> list[np.ndarray]:
    """For each axis of a grid, the matrix (n, length) that interpolates linearly at world points."""
    return [linear_weights(*axis) for axis in zip(source.to_index(points).T, source.shape, strict=True)]


def interpolation(source: Grid, where: Grid | np.ndarray, device: Device) -> LinearMap:
    """Linear interpolation from a grid to a parallel grid, or to world points (n, dim)."""
    if isinstance(where, Grid):
        coordinates = where.coordinates_in(source)
        return Separable([linear_weights(*axis) for axis in zip(coordinates, source.shape, strict=True)], device)
    return Sampling(source.shape, device.asarray(source.to_index(where).T), device)


def lattice(shape: tuple[int, ...], affine: np.ndarray, device: Device) -> Array:
    """Every index of a box under a homogeneous matrix, shaped (components, *shape)."""
    terms = [np.multiply.outer(affine[:-1, axis], index) for axis, index in enumerate(np.indices(shape, sparse=True))]
    terms[0] = terms[0] + affine[:-1, -1].reshape(-1, *(1,) * len(shape))
    out = device.empty((len(affine) - 1, *shape))
    return device.xp.add(device.asarray(sum(terms[:-1])), device.asarray(terms[-1]), out=out)
