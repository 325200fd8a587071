"""Factors whose modes are products of one function for each axis, so that applying one is three matrix products."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorwarp.compute.linear import Chain, LinearMap, Mixing, Separable
from priorwarp.compute.sampling import SeparableAt, axis_weights
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


@dataclass(frozen=True)
class AxisBasis:
    """Functions of the distance along one axis of a domain, from its first node. They oscillate ever faster."""

    evaluate: Callable[[np.ndarray, int], np.ndarray]
    """From distances (n,) and a number of modes to their values (n, modes). Each has a mean square near 1."""
    half_wavelengths: np.ndarray
    nodes: np.ndarray
    """The domain's, as distances."""

    @functools.cached_property
    def mean_squares(self) -> np.ndarray:
        parts = np.array_split(self.nodes, 1 + len(self.nodes) // 512)
        sums = [(self.evaluate(part, len(self.half_wavelengths)) ** 2).sum(axis=0) for part in parts]
        return (np.sum(sums, axis=0) / len(self.nodes)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TensorFactor(Factor):
    """`mixing` times independent fields, each of which is Σ θ[a, b, c] weights[a, b, c] f_a(x) g_b(y) h_c(z)."""

    domain: Grid
    bases: Sequence[AxisBasis]
    weights: np.ndarray
    mixing: np.ndarray
    """(dim, fields), with orthogonal columns."""
    left_out: float = math.nan
    is_expansion: bool = False

    @property
    def size(self) -> int:
        return self.mixing.shape[1] * self.weights.size

    def _matrices(self, grid: Grid) -> list[np.ndarray]:
        axes = zip(self.bases, grid.coordinates_in(self.domain), self.domain.spacing, self.weights.shape, strict=True)
        return [basis.evaluate(index * spacing, modes) for basis, index, spacing, modes in axes]

    def _rows(self, points: np.ndarray, domain: Grid) -> list[np.ndarray]:
        return list(map(np.matmul, axis_weights(domain, points), self._matrices(domain)))

    def _through(self, product: LinearMap, device: Device) -> LinearMap:
        weighted = _Weighted(product, device.asarray(self.weights), device)
        is_plain = np.array_equal(self.mixing, np.eye(self.domain.dim))
        return weighted if is_plain else Chain(weighted, Mixing(self.mixing, device))

    def variances(self) -> np.ndarray:
        squares = [basis.mean_squares[:modes] for basis, modes in zip(self.bases, self.weights.shape, strict=True)]
        gains = (self.mixing**2).sum(axis=0).astype(np.float32)
        return np.outer(gains, self.weights**2 * functools.reduce(np.multiply.outer, squares)).ravel()

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return self._through(Separable(self._matrices(grid), device), device)

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        kept = tuple(
            slice(np.count_nonzero(basis.half_wavelengths >= 0.999 * step))
            for basis, step in zip(self.bases, spacing, strict=True)
        )
        indices = np.arange(self.size).reshape(-1, *self.weights.shape)[:, *kept].ravel()
        return replace(self, weights=self.weights[kept]), indices

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        # Each point costs a pass over θ, and the whole grid about a hundred.
        if len(points) * self.weights.size > 100 * domain.size:
            return super().at(points, domain, device)
        return self._through(SeparableAt(self._rows(points, domain), device), device)

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        rows, squares = self._rows(points, domain), self.weights.astype(float) ** 2
        lower = np.zeros((len(points), len(points)))

        def fill(part: slice) -> None:
            for i in range(len(points))[part]:
                first, *others = (matrix[: i + 1] * matrix[i] for matrix in rows)
                sums = np.tensordot(first, squares, 1)
                for matrix in others:
                    sums = np.einsum("na,na...->n...", matrix, sums)
                lower[i, : i + 1] = sums

        device.in_parts(fill, len(points), lower.size * squares.size / 20)
        return np.kron(self.mixing @ self.mixing.T, lower + np.tril(lower, -1).T)

    def mixed(self, matrix: np.ndarray) -> Factor:
        # The fields are alike, so any root of the vectors' covariance serves. This one wastes no coefficients.
        directions, gains, _ = np.linalg.svd(matrix @ self.mixing, full_matrices=False)
        mixing = (directions * gains)[:, : max(1, np.count_nonzero(gains > 1e-7 * gains[0]))]
        share = (mixing**2).sum() / max((self.mixing**2).sum(), 1e-300)
        return replace(self, mixing=mixing, left_out=share * self.left_out)


class _Weighted(LinearMap):
    def __init__(self, product: LinearMap, weights: Array, device: Device) -> None:
        self.product, self.weights, self.device = product, weights, device

    def apply(self, x: Array) -> Array:
        weighted = self.device.elementwise(self.device.xp.multiply, x, self.weights)
        return self.product.apply(weighted.reshape(-1, *self.weights.shape))

    def adjoint(self, y: Array) -> Array:
        coefficients = self.product.adjoint(y)
        return self.device.elementwise(self.device.xp.multiply, coefficients, self.weights, out=coefficients).ravel()


def half_wavelengths(length: float, modes: int) -> np.ndarray:
    """Of the modes that have 0, 1, 2, ... zeros within a length."""
    return np.concatenate([[np.inf], length / np.arange(1, modes)])
