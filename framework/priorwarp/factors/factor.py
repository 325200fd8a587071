"""The factor interface, and the factor of a sum."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from priorwarp.compute.linear import LinearMap
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


class Factor(ABC):
    """A linear map from θ ~ N(0, I) to a field in world mm.

    Its basis is built once for a domain, and grids only evaluate it, so θ means the same on every one of them.
    """

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def variances(self) -> np.ndarray:
        """For each coefficient, the mean over the domain of its field's squared length, in mm²."""

    @abstractmethod
    def on(self, grid: Grid, device: Device) -> LinearMap:
        """The map from θ (size,) to the field (dim, *grid.shape), on a grid parallel to the domain."""

    def coarsened(self, spacing: np.ndarray) -> tuple["Factor", np.ndarray]:
        """The part of the factor that a grid of this spacing resolves, and the indices of its coefficients."""
        return self, np.arange(self.size)


class StackedFactor(Factor):
    """The factor of a sum of kernels: the terms' coefficients, one after another."""

    def __init__(self, parts: Sequence[Factor]) -> None:
        self.parts = parts
        self.starts = [0, *itertools.accumulate(part.size for part in parts)]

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
