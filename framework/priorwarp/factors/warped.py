"""The factor of k(φ(x), φ(y)): another factor, evaluated elsewhere."""

from collections.abc import Callable

import numpy as np

from priorwarp.compute.linear import Chain, LinearMap
from priorwarp.compute.sampling import Sampling
from priorwarp.factors.explicit import BasisFactor
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid, transformed
from priorwarp.interfaces.backend import Device

PointMap = Callable[[np.ndarray], np.ndarray]
"""From points (n, dim) to as many points or vectors."""

_AFFORDABLE = 1_000_000
"""Up to this many nodes, a field is evaluated more finely than it is needed, so that interpolating it loses less."""


class _Elsewhere(Factor):
    def __init__(self, inner: Factor) -> None:
        self.inner, self.left_out = inner, inner.left_out

    @property
    def size(self) -> int:
        return self.inner.size

    def variances(self) -> np.ndarray:
        return self.inner.variances()


class _Moved(_Elsewhere):
    """Under an affine map that keeps the domain's axes at right angles, grids stay grids, and nothing is lost."""

    def __init__(self, inner: Factor, affine: np.ndarray, stretch: np.ndarray) -> None:
        super().__init__(inner)
        self.affine, self.stretch, self.is_expansion = affine, stretch, inner.is_expansion

    def _moved(self, grid: Grid) -> Grid:
        return Grid(grid.shape, self.affine @ grid.affine)

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return self.inner.on(self._moved(grid), device)

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        inner, kept = self.inner.coarsened(spacing * self.stretch)
        return _Moved(inner, self.affine, self.stretch), kept

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return self.inner.at(transformed(self.affine, points), self._moved(domain), device)

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        return self.inner.covariance(transformed(self.affine, points), self._moved(domain), device)

    def mixed(self, matrix: np.ndarray) -> Factor:
        return _Moved(self.inner.mixed(matrix), self.affine, self.stretch)


class _Resampled(_Elsewhere):
    """The inner field on the grid `cover`, read at the mapped points. `step` is the domain's least spacing."""

    def __init__(self, inner: Factor, cover: Grid, mapping: PointMap, step: float) -> None:
        super().__init__(inner)
        self.cover, self.mapping, self.step = cover, mapping, step

    def on(self, grid: Grid, device: Device) -> LinearMap:
        indices = self.cover.to_index(self.mapping(grid.points().reshape(-1, grid.dim)))
        positions = device.asarray(indices.T.reshape(grid.dim, *grid.shape))
        return Chain(self.inner.on(self.cover, device), Sampling(self.cover.shape, positions, device))

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        shape = np.ceil(np.subtract(self.cover.shape, 1) * min(self.step / spacing.min(), 1)) + 1
        inner, kept = self.inner.coarsened((cover := self.cover.spanned(shape)).spacing)
        return _Resampled(inner, cover, self.mapping, spacing.min()), kept

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return self.inner.at(self.mapping(points), self.cover, device)

    def covariance(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        return self.inner.covariance(self.mapping(points), self.cover, device)

    def mixed(self, matrix: np.ndarray) -> Factor:
        return _Resampled(self.inner.mixed(matrix), self.cover, self.mapping, self.step)


def resampled_factor(domain: Grid, build: Callable[[Grid], Factor], mapping: PointMap, axes: np.ndarray) -> Factor:
    """`build` makes a factor on a grid along `axes`, orthonormal columns, that covers the mapped domain."""
    mapped = mapping(domain.points().reshape(-1, domain.dim))
    along = (mapped @ axes).reshape(*domain.shape, -1)
    # How far one step on the domain typically goes along each of those axes.
    steps = np.max([np.abs(np.diff(along, axis=a)).reshape(-1, domain.dim).mean(axis=0) for a in range(domain.dim)], 0)
    steps = np.maximum(steps, 1e-6 * (steps.max() or 1))
    nodes = np.prod(np.ptp(mapped @ axes, axis=0) / steps + 1)
    steps *= max((nodes / max(_AFFORDABLE, 4 * domain.size)) ** (1 / domain.dim), 1 if nodes > _AFFORDABLE / 8 else 0.5)
    cover = Grid.around(mapped, axes * steps)
    return _Resampled(build(cover), cover, mapping, domain.spacing.min())


def warped_factor(domain: Grid, build: Callable[[Grid], Factor], mapping: np.ndarray | PointMap) -> Factor:
    """The factor of k(φ(x), φ(y)), where `build` makes k's on any grid. φ is a homogeneous matrix or a function."""
    axes = np.linalg.qr(domain.axes)[0]
    if callable(mapping):
        return resampled_factor(domain, build, mapping, axes)
    moved = Grid(domain.shape, mapping @ domain.affine)
    if moved.spacing.min() > 0 and np.allclose(_cosines(moved), _cosines(domain), atol=1e-6):
        return _Moved(build(moved), mapping, moved.spacing / domain.spacing)
    return resampled_factor(domain, build, lambda points: transformed(mapping, points), axes)


def _cosines(grid: Grid) -> np.ndarray:
    directions = grid.axes / grid.spacing
    return directions.T @ directions


def basis_factor(domain: Grid, grid: Grid, modes: np.ndarray) -> Factor:
    """The factor whose modes (rank, dim, *grid.shape) are given on any grid. They hold their edge values beyond it."""
    factor = BasisFactor(grid, modes)
    return factor if grid.is_parallel(domain) else _Resampled(factor, grid, lambda x: x, domain.spacing.min())
