"""Linear maps between arrays, each with its adjoint."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array

_BLOCK = 16


class LinearMap(ABC):
    """Neither method changes its argument, and the caller owns the result."""

    @abstractmethod
    def apply(self, x: Array) -> Array: ...

    @abstractmethod
    def adjoint(self, y: Array) -> Array: ...


class Chain(LinearMap):
    """One map after another."""

    def __init__(self, *maps: LinearMap) -> None:
        self.maps = maps

    def apply(self, x: Array) -> Array:
        return functools.reduce(lambda value, step: step.apply(value), self.maps, x)

    def adjoint(self, y: Array) -> Array:
        return functools.reduce(lambda value, step: step.adjoint(value), reversed(self.maps), y)


class Dense(LinearMap):
    """Sums of modes (rank, ...), shaped `shape`. If that holds several modes, each has `rank` weights of its own."""

    def __init__(self, modes: Array, shape: tuple[int, ...], device: Device) -> None:
        self.rows, self.shape, self.device = device.asarray(modes).reshape(len(modes), -1), shape, device

    def apply(self, x: Array) -> Array:
        rows, weights, out = self.rows, x.reshape(-1, len(self.rows)), self.device.empty(self.shape)
        flat, matmul = out.reshape(len(weights), -1), self.device.xp.matmul
        self.device.in_parts(lambda p: matmul(weights, rows[:, p], out=flat[:, p]), rows.shape[1], rows.size / 4)
        return out

    def adjoint(self, y: Array) -> Array:
        rows, flat = self.rows, y.reshape(-1, self.rows.shape[1])
        parts = self.device.in_parts(lambda part: rows[part] @ flat.T, len(rows), rows.size / 4)
        return self.device.xp.concatenate(parts).T.ravel()


class Mixing(LinearMap):
    """A small matrix times every vector of a field, shaped (components, ...)."""

    def __init__(self, matrix: np.ndarray, device: Device) -> None:
        self.matrix, self.device = matrix, device

    def apply(self, x: Array) -> Array:
        return mix(self.matrix, x, self.device)

    def adjoint(self, y: Array) -> Array:
        return mix(self.matrix.T, y, self.device)


class _AxisMatrix:
    """A matrix that acts along one axis. On the host a banded one is cut into blocks, which skip its zeros."""

    def __init__(self, matrix: np.ndarray, device: Device) -> None:
        self.device = device
        self.rows, self.columns = matrix.shape
        self.growth = self.rows / self.columns
        blocks = []
        for start in range(0, self.rows, _BLOCK) if matrix.size >= 2000 and device.is_host else ():
            used = np.flatnonzero(matrix[start : start + _BLOCK].any(axis=0))
            blocks.append((slice(start, start + _BLOCK), slice(used[0], used[-1] + 1) if used.size else slice(0, 1)))
        if not blocks or 2 * sum(matrix[block].size for block in blocks) > matrix.size:
            blocks = [(slice(None), slice(None))]
        self.blocks = [(rows, columns, device.asarray(matrix[rows, columns])) for rows, columns in blocks]

    def along(self, x: Array, axis: int) -> Array:
        before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
        result = self.device.empty((*x.shape[:axis], self.rows, *x.shape[axis + 1 :]))
        source, target = x.reshape(before, self.columns, after), result.reshape(before, self.rows, after)

        def multiply(source: Array, target: Array) -> None:
            for rows, columns, block in self.blocks:
                if after == 1:
                    self.device.xp.matmul(source[:, columns, 0], block.T, out=target[:, rows, 0])
                else:
                    self.device.xp.matmul(block, source[:, columns], out=target[:, rows])

        cost = x.size + result.size
        if before >= 16 or before >= after:
            self.device.in_parts(lambda part: multiply(source[part], target[part]), before, cost)
        else:
            self.device.in_parts(lambda part: multiply(source[..., part], target[..., part]), after, cost)
        return result


class Separable(LinearMap):
    """The Kronecker product of one matrix for each of an array's last axes. Leading axes are carried along.

    It evaluates bases, smooths, resamples and sums over windows, all as matrix products.
    """

    def __init__(self, matrices: Sequence[np.ndarray], device: Device) -> None:
        self.matrices, self.device = matrices, device
        self._prepared: dict[bool, list[_AxisMatrix]] = {}

    def _product(self, x: Array, transposed: bool) -> Array:
        if transposed not in self._prepared:
            self._prepared[transposed] = [_AxisMatrix(m.T if transposed else m, self.device) for m in self.matrices]
        steps = list(enumerate(self._prepared[transposed], start=x.ndim - len(self.matrices)))
        # The last axis is the slowest to multiply along, so it gets the array at its smallest.
        grows = math.prod(matrix.growth for _, matrix in steps) > 1
        # An axis that nearly vanishes, as in a cut through a volume, goes before all the others.
        for axis, matrix in sorted(steps[::-1] if grows else steps, key=lambda step: step[1].growth > 1 / 8):
            x = matrix.along(x, axis)
        return x

    def apply(self, x: Array) -> Array:
        return self._product(x, transposed=False)

    def adjoint(self, y: Array) -> Array:
        return self._product(y, transposed=True)


def mix(matrix: np.ndarray, vectors: Array, device: Device) -> Array:
    """Multiply every vector of a field, shaped (components, ...), by a small matrix."""
    return _AxisMatrix(matrix, device).along(vectors, 0)


def banded(columns: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray:
    """The matrix whose row i sums weights[i] at columns[i]. Its zeros, which fill a long axis, are not computed."""
    matrix = np.zeros((len(columns), length))
    np.add.at(matrix, (np.arange(len(columns))[:, None], columns), weights)
    return matrix


def _near(coordinates: np.ndarray, length: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """For each coordinate, a run of samples that holds all within `reach` of it, and their distances."""
    width = min(math.floor(2 * reach) + 2, length)
    columns = np.clip(np.floor(coordinates - reach).astype(int), 0, length - width)[:, None] + np.arange(width)
    return columns, np.abs(coordinates[:, None] - columns)


def linear_weights(coordinates: np.ndarray, length: int) -> np.ndarray:
    """The matrix that interpolates `length` samples linearly at index coordinates, and holds the end values beyond."""
    columns, distance = _near(np.clip(coordinates, 0, length - 1).round(9), length, 1)
    return banded(columns, np.maximum(0, 1 - distance), length)


def gaussian_weights(coordinates: np.ndarray, length: int, sigma: float) -> np.ndarray:
    """The matrix of Gaussian means of `length` samples about index coordinates, cut at three `sigma` and one sample."""
    columns, distance = _near(coordinates, length, reach := max(3 * sigma, 1))
    weights = np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= reach)
    return banded(columns, weights / weights.sum(axis=1, keepdims=True), length)


def blur(shape: tuple[int, ...], sigma: float, device: Device) -> Separable:
    """Gaussian means about every sample, with `sigma` in samples."""
    return Separable([gaussian_weights(np.arange(n), n, sigma) for n in shape], device)
