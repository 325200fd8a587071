"""Factors whose modes are products of one function for each axis, so that applying one is three matrix products."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from priorwarp.compute.linear import LinearMap, Separable
from priorwarp.loops import Array
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device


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
        self.product, self.weights = product, weights

    def apply(self, x: Array) -> Array:
        return self.product.apply(x.reshape(-1, *self.weights.shape) * self.weights)

    def adjoint(self, y: Array) -> Array:
        coefficients = self.product.adjoint(y)
        coefficients *= self.weights
        return coefficients.ravel()


def _half_wavelengths(length: float, modes: int) -> np.ndarray:
    return np.concatenate([[np.inf], length / np.arange(1, modes)])


def _enough(variances: np.ndarray, tolerance: float) -> int:
    """How many leading terms hold all but `tolerance` of the sum."""
    return int(np.searchsorted(np.cumsum(variances), (1 - tolerance) * variances.sum())) + 1


def separable_factor(
    domain: Grid, correlation: Callable[[np.ndarray, np.ndarray], np.ndarray], variance: float, tolerance: float
) -> TensorFactor:
    """The Karhunen-Loève expansion on a domain's nodes of variance · Π correlation(x_axis, y_axis).

    `correlation` takes distances along an axis, shaped (n, 1) and (m,). Between the nodes the eigenvectors are
    extended by Nyström's formula.
    """

    def axis(length: int, spacing: float) -> tuple[AxisBasis, np.ndarray]:
        nodes = np.arange(length) * spacing
        values, vectors = np.linalg.eigh(correlation(nodes[:, None], nodes))
        values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
        modes = _enough(values, tolerance / domain.dim)
        # An eigenvector's sign is arbitrary; fixing it makes θ mean the same on every machine.
        extension = vectors[:, :modes] * np.copysign(math.sqrt(length), vectors[0, :modes]) / values[:modes]
        basis = AxisBasis(lambda x: correlation(x[:, None], nodes) @ extension, _half_wavelengths(length * spacing, modes))
        return basis, np.sqrt(values[:modes] / length)

    bases, roots = zip(*map(axis, domain.shape, domain.spacing), strict=True)
    weights = math.sqrt(variance) * functools.reduce(np.multiply.outer, roots)
    return TensorFactor(domain, bases, weights.astype(np.float32))


def spectral_factor(
    domain: Grid, density: Callable[[np.ndarray], np.ndarray], reach: float, bandwidth: float
) -> TensorFactor:
    """Cosines on a padded box for a stationary, isotropic kernel k(r) = (2π)⁻ᵈ ∫ density(|ω|²) exp(i ω·r) dω.

    The box's walls act as mirrors. They stand `reach` / 2 outside the domain, so the covariance errs by about
    k(`reach`) on its faces and less within. Frequencies stop at `bandwidth` (rad/mm) or at the domain's Nyquist limit.
    """

    def axis(length: int, spacing: float) -> tuple[AxisBasis, np.ndarray, float]:
        width = (length - 1) * spacing + reach
        modes = int(min(bandwidth / math.pi, 1 / spacing) * width + 1e-6) + 1
        frequencies = np.arange(modes) * math.pi / width
        norms = np.where(frequencies > 0, math.sqrt(2), 1)
        basis = AxisBasis(lambda x: norms * np.cos(np.outer(x + reach / 2, frequencies)), _half_wavelengths(width, modes))
        return basis, frequencies**2, width

    bases, squares, widths = zip(*map(axis, domain.shape, domain.spacing), strict=True)
    weights = np.sqrt(density(functools.reduce(np.add.outer, squares)) / math.prod(widths))
    return TensorFactor(domain, bases, weights.astype(np.float32))
