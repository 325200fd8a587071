"""Gaussian-process regression, as an update of θ whose rank is the number of observed values."""

import numpy as np

from priorwarp.compute.linear import LinearMap
from priorwarp.factors.expansion import Reparametrised
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-15 * values[-1] + 1e-300) ** exponent @ vectors.T


class ConditionedFactor(Reparametrised):
    """A factor once its field has been seen at points (n, dim), with noise of covariances (n, dim, dim).

    With B the inner factor at the points, G = B Bᵀ and Σ the noise, the inner θ is (I - Bᵀ C B) z about its new mean,
    where C = (G + Σ)^-½ ((G + Σ)^½ + Σ^½)⁻¹. That has the posterior's covariance, and Σ may be singular.
    """

    def __init__(self, inner: Factor, points: np.ndarray, noise: np.ndarray, domain: Grid) -> None:
        self.inner, self.points, self.noise, self.domain, self.left_out = inner, points, noise, domain, inner.left_out
        self._known: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def _matrices(self, device: Device) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Σ, (G + Σ)^-½ and C."""
        if self._known is None:
            gram = self.inner.covariance(self.points, self.domain, device)
            noise = np.einsum("nab,nm->anbm", self.noise, np.eye(len(self.points))).reshape(gram.shape)
            # No noise can be less than the rounding error, which shows as asymmetry where G came through float32.
            noise = noise + (1e-11 * np.trace(gram) + 2 * np.linalg.norm(gram - gram.T)) * np.eye(len(gram))
            total = (gram + gram.T) / 2 + noise
            whitening = _power(total, -0.5)
            self._known = noise, whitening, whitening @ _power(whitening @ total + _power(noise, 0.5), -1)
        return self._known

    def whitening(self, device: Device) -> np.ndarray:
        """The matrix that makes the seen values, flattened component by component, N(0, I) beforehand."""
        return self._matrices(device)[1]

    @property
    def size(self) -> int:
        return self.inner.size

    def variances(self) -> np.ndarray:
        """As they were before: finding each anew would cost a pass over the domain."""
        return self.inner.variances()

    def total_variance(self, device: Device) -> float:
        nodes = self.domain.resized(self.domain.thinned_shape(30_000))
        rows, basis = self.inner.at(self.points, self.domain, device), self.inner.on(nodes, device)
        directions = self.whitening(device).reshape(-1, *self.points.T.shape)
        fields = (basis.apply(rows.adjoint(device.asarray(direction))) for direction in directions)
        return self.inner.total_variance(device) - sum(device.dot(field, field) for field in fields) / nodes.size

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        inner, kept = self.inner.coarsened(spacing)
        return ConditionedFactor(inner, self.points, self.noise, self.domain), kept

    def _to_inner(self, device: Device) -> LinearMap:
        return _Update(self.inner.at(self.points, self.domain, device), self._matrices(device)[2], device)

    def centre(self, values: np.ndarray, device: Device) -> Array:
        """The posterior mean of the inner θ, given the values (n, dim) that were seen."""
        rows, (noise, whitening, _) = self.inner.at(self.points, self.domain, device), self._matrices(device)
        theta, weights, residual = device.zeros((self.size,)), np.zeros(values.size), values.T.ravel()
        # The weights can be large and cancel, which float32 does badly. A second round mends what the first missed.
        for _ in range(2):
            step = whitening @ (whitening @ residual)
            theta += rows.adjoint(device.asarray(step.reshape(values.T.shape)))
            weights += step
            residual = (values.T - device.to_host(rows.apply(theta))).ravel() - noise @ weights
        return theta


class _Update(LinearMap):
    def __init__(self, rows: LinearMap, core: np.ndarray, device: Device) -> None:
        self.rows, self.core, self.device = rows, core, device

    def _less(self, core: np.ndarray, x: Array) -> Array:
        seen = self.device.to_host(self.rows.apply(x))
        change = self.rows.adjoint(self.device.asarray((core @ seen.ravel()).reshape(seen.shape)))
        return self.device.elementwise(self.device.xp.subtract, x, change, out=change)

    def apply(self, x: Array) -> Array:
        return self._less(self.core, x)

    def adjoint(self, y: Array) -> Array:
        return self._less(self.core.T, y)
