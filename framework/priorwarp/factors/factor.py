"""The factor interface, and the factors of a sum and of a mixing of components."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from priorwarp.compute.linear import Chain, LinearMap, Mixing
from priorwarp.compute.sampling import interpolation
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


class Factor(ABC):
    """A linear map from θ ~ N(0, I) to a field in world mm.

    Its basis is built once for a domain, and grids only evaluate it, so θ means the same on every one of them.
    """

    left_out: float = math.nan
    """The mean over the domain of the kernel's variance that it lacks, summed over the components, in mm²."""
    is_expansion: bool = False
    """Whether its modes are orthogonal over the domain, so that `variances` are Karhunen-Loève eigenvalues."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def variances(self) -> np.ndarray:
        """For each coefficient, the mean over the domain of its field's squared length, in mm².

        Unless the factor is an expansion, an estimate will do: it serves to scale steps.
        """

    def total_variance(self, device: Device) -> float:
        """The mean over the domain of the whole field's expected squared length."""
        return float(self.variances().sum(dtype=float))

    @abstractmethod
    def on(self, grid: Grid, device: Device) -> LinearMap:
        """The map from θ (size,) to the field (dim, *grid.shape), on a grid parallel to the domain."""

    def coarsened(self, spacing: np.ndarray) -> tuple["Factor", np.ndarray]:
        """The part of the factor that a grid of this spacing resolves, and the indices of its coefficients."""
        return self, np.arange(self.size)

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        """The map from θ to the field (dim, n) at points. By default it is linear between the domain's nodes."""
        return Chain(self.on(domain, device), interpolation(domain, points, device))

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        """That of the flattened result of `at`, shaped (dim n, dim n), in float64 on the host."""
        rows = self.at(points, domain, device)
        impulses = np.eye(points.size).reshape(-1, *points.T.shape)
        return np.array([device.to_host(rows.apply(rows.adjoint(device.asarray(e)))).ravel() for e in impulses], float)

    def mixed(self, matrix: np.ndarray) -> "Factor":
        """The factor of the field whose every vector is multiplied by a dim × dim matrix."""
        return _Mixed(self, matrix)


class _Mixed(Factor):
    """Its variances take the inner field to be alike in all directions."""

    def __init__(self, inner: Factor, matrix: np.ndarray) -> None:
        self.inner, self.matrix, self.gain = inner, matrix, float((matrix**2).sum() / len(matrix))
        self.left_out = self.gain * inner.left_out
        self.is_expansion = inner.is_expansion and np.allclose(
            matrix.T @ matrix, self.gain * np.eye(len(matrix)), atol=1e-9 * self.gain
        )

    @property
    def size(self) -> int:
        return self.inner.size

    def variances(self) -> np.ndarray:
        return self.gain * self.inner.variances()

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return Chain(self.inner.on(grid, device), Mixing(self.matrix, device))

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        inner, kept = self.inner.coarsened(spacing)
        return inner.mixed(self.matrix), kept

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return Chain(self.inner.at(points, domain, device), Mixing(self.matrix, device))

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        matrix = np.kron(self.matrix, np.eye(len(points)))
        return matrix @ self.inner.covariance(points, domain, device) @ matrix.T


class StackedFactor(Factor):
    """The factor of a sum of kernels: the terms' coefficients, one after another."""

    def __init__(self, parts: Sequence[Factor]) -> None:
        self.parts = parts
        self.starts = [0, *itertools.accumulate(part.size for part in parts)]
        self.left_out = sum(part.left_out for part in parts)
        self.is_expansion = len(parts) == 1 and parts[0].is_expansion

    @property
    def size(self) -> int:
        return self.starts[-1]

    def variances(self) -> np.ndarray:
        return np.concatenate([part.variances() for part in self.parts])

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return _Stack([part.on(grid, device) for part in self.parts], self.starts, device)

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        parts, indices = zip(*(part.coarsened(spacing) for part in self.parts), strict=True)
        return StackedFactor(parts), np.concatenate([start + kept for start, kept in zip(self.starts, indices)])  # noqa: B905

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return _Stack([part.at(points, domain, device) for part in self.parts], self.starts, device)

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        return functools.reduce(np.add, (part.covariance(points, domain, device) for part in self.parts))

    def mixed(self, matrix: np.ndarray) -> Factor:
        return StackedFactor([part.mixed(matrix) for part in self.parts])


class _Stack(LinearMap):
    def __init__(self, maps: list[LinearMap], starts: list[int], device: Device) -> None:
        self.maps, self.device = maps, device
        self.slices = [slice(*ends) for ends in itertools.pairwise(starts)]

    def apply(self, x: Array) -> Array:
        total = self.maps[0].apply(x[self.slices[0]])
        for part, coefficients in zip(self.maps[1:], self.slices[1:], strict=True):
            self.device.elementwise(self.device.xp.add, total, part.apply(x[coefficients]), out=total)
        return total

    def adjoint(self, y: Array) -> Array:
        return self.device.concatenate([part.adjoint(y) for part in self.maps])
