"""Factors that hold their modes as numbers."""

import math
from abc import abstractmethod

import numpy as np

from priorwarp.compute.linear import Chain, Dense, LinearMap, Separable
from priorwarp.compute.sampling import SeparableAt, axis_weights, interpolation
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device


class ExplicitFactor(Factor):
    """Its `modes` are shaped (rank, channels, ...). With one channel, each component is a sum of them by itself."""

    def __init__(self, modes: np.ndarray, dim: int, left_out: float) -> None:
        self.modes, self.dim, self.left_out = np.ascontiguousarray(modes, dtype=np.float32), dim, left_out
        self.copies = dim // modes.shape[1]

    @abstractmethod
    def modes_at(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        """(rank, channels, n), on the host."""

    @property
    def size(self) -> int:
        return self.copies * len(self.modes)

    def variances(self) -> np.ndarray:
        squares = np.array([np.square(mode).sum(dtype=float) for mode in self.modes])
        return np.tile(squares / math.prod(self.modes.shape[2:]), self.copies)

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return Dense(self.modes_at(points, domain, device), points.T.shape, device)

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        rows = self.modes_at(points, domain, device).reshape(len(self.modes), -1).astype(float)
        return np.kron(np.eye(self.copies), rows.T @ rows)


class BasisFactor(ExplicitFactor):
    """Modes (rank, dim, *grid.shape) in mm, linear between the nodes of a grid that is parallel to the domain."""

    def __init__(self, grid: Grid, modes: np.ndarray, left_out: float = 0.0) -> None:
        super().__init__(modes, grid.dim, left_out)
        self.grid, self._channels = grid, self.modes.reshape(-1, *grid.shape)

    def _onto(self, grid: Grid, device: Device) -> LinearMap:
        return interpolation(self.grid, grid, device)

    def on(self, grid: Grid, device: Device) -> LinearMap:
        if grid.size < self.grid.size:
            fewer = self._onto(grid, device).apply(device.asarray(self._channels))
            return Dense(fewer.reshape(len(self.modes), -1), (self.dim, *grid.shape), device)
        return Chain(Dense(self.modes, (self.dim, *self.grid.shape), device), self._onto(grid, device))

    def _to_points(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return interpolation(self.grid, points, device)

    def modes_at(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        values = self._to_points(points, domain, device).apply(device.asarray(self._channels))
        return device.to_host(values).reshape(*self.modes.shape[:2], -1)


class SplineFactor(BasisFactor):
    """The same with cubic splines between the nodes, for smooth modes on a sparse grid."""

    def _matrices(self, grid: Grid) -> list[np.ndarray]:
        from scipy.interpolate import make_interp_spline

        return [
            make_interp_spline(np.arange(n), np.eye(n), min(3, n - 1))(np.clip(index, 0, n - 1))
            for index, n in zip(grid.coordinates_in(self.grid), self.grid.shape, strict=True)
        ]

    def _onto(self, grid: Grid, device: Device) -> LinearMap:
        return Separable(self._matrices(grid), device)

    def _to_points(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return SeparableAt(list(map(np.matmul, axis_weights(domain, points), self._matrices(domain))), device)
