"""The factor of χ(x) χ(y) k(x, y)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from priorwarp.compute.linear import LinearMap
from priorwarp.compute.sampling import interpolation
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.inference.layer import bounding_box
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


@dataclass(frozen=True, eq=False)
class _Weighted(Factor):
    inner: Factor
    grid: Grid
    weight: np.ndarray
    """On `grid`, whose outermost nodes either weigh nothing or are the domain's own."""
    share: float
    """The mean of the weight's square over the whole domain."""
    left_out: float

    @property
    def size(self) -> int:
        return self.inner.size

    def variances(self) -> np.ndarray:
        return self.share * self.inner.variances()

    def on(self, grid: Grid, device: Device) -> LinearMap:
        weight = interpolation(self.grid, grid, device).apply(device.asarray(self.weight))
        box = bounding_box(weight, device)
        return _Pasted(self.inner.on(grid.cropped(box), device), device.asarray(weight[box]), box, grid, device)

    def coarsened(self, spacing: np.ndarray) -> tuple[Factor, np.ndarray]:
        inner, kept = self.inner.coarsened(spacing)
        return replace(self, inner=inner), kept


class _Pasted(LinearMap):
    def __init__(self, inner: LinearMap, weight: Array, box: tuple[slice, ...], grid: Grid, device: Device) -> None:
        self.inner, self.weight, self.box, self.grid, self.device = inner, weight, box, grid, device

    def apply(self, x: Array) -> Array:
        field = self.device.zeros((self.grid.dim, *self.grid.shape))
        self.device.xp.multiply(self.inner.apply(x), self.weight, out=field[:, *self.box])
        return field

    def adjoint(self, y: Array) -> Array:
        return self.inner.adjoint(self.device.asarray(y[:, *self.box] * self.weight))


def weighted_factor(domain: Grid, build: Callable[[Grid], Factor], weight: np.ndarray) -> Factor:
    """`weight` is χ ≥ 0 on the domain's nodes. `build` makes k's factor, on no more of the domain than χ reaches."""
    box = tuple(slice(max(i.min() - 1, 0), i.max() + 2) if i.size else slice(0, 2) for i in np.nonzero(weight))
    grid, share = domain.cropped(box), float(np.mean(weight**2))
    inner = build(grid)
    return _Weighted(inner, grid, weight[box].astype(np.float32), share, share * inner.left_out)
