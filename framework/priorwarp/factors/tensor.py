"""Factors whose modes are products of one function for each axis, so that applying one is three matrix products."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from priorwarp.compute.linear import LinearMap, Separable
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


@dataclass(frozen=True)
class AxisBasis:
    """Functions of the distance along one axis of a domain, from its first node. They oscillate ever faster."""

    evaluate: Callable[[np.ndarray], np.ndarray]
    """From distances (n,) to values (n, modes). Each function has a mean square near 1."""
    half_wavelengths: np.ndarray


class TensorFactor(Factor):
    """Each component of the field is Σ θ[a, b, c] weights[a, b, c] f_a(x) g_b(y) h_c(z), independently."""

    def __init__(self, domain: Grid, bases: Sequence[AxisBasis], weights: np.ndarray) -> None:
        self.domain, self.bases, self.weights = domain, bases, weights

    @property
    def size(self) -> int:
        return self.domain.dim * self.weights.size

    def _matrices(self, grid: Grid) -> list[np.ndarray]:
        axes = zip(self.bases, grid.coordinates_in(self.domain), self.domain.spacing, self.weights.shape, strict=True)
        return [basis.evaluate(index * spacing)[:, :modes] for basis, index, spacing, modes in axes]

    def variances(self) -> np.ndarray:
        squares = [(matrix**2).mean(axis=0).astype(np.float32) for matrix in self._matrices(self.domain)]
        return np.tile((self.weights**2 * functools.reduce(np.multiply.outer, squares)).ravel(), self.domain.dim)

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return _Weighted(Separable(self._matrices(grid), device), device.asarray(self.weights))

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        kept = tuple(
            slice(np.count_nonzero(basis.half_wavelengths >= 0.999 * step))
            for basis, step in zip(self.bases, spacing, strict=True)
        )
        indices = np.arange(self.size).reshape(self.domain.dim, *self.weights.shape)[:, *kept].ravel()
        return TensorFactor(self.domain, self.bases, self.weights[kept]), indices


class _Weighted(LinearMap):
    def __init__(self, product: Separable, weights: Array) -> None:
        self.product, self.weights, self.device = product, weights, product.device

    def apply(self, x: Array) -> Array:
        weighted = self.device.elementwise(self.device.xp.multiply, x, self.weights)
        return self.product.apply(weighted.reshape(-1, *self.weights.shape))

    def adjoint(self, y: Array) -> Array:
        coefficients = self.product.adjoint(y)
        return self.device.elementwise(self.device.xp.multiply, coefficients, self.weights, out=coefficients).ravel()


def half_wavelengths(length: float, modes: int) -> np.ndarray:
    """Of the modes that have 0, 1, 2, ... zeros within a length."""
    return np.concatenate([[np.inf], length / np.arange(1, modes)])
