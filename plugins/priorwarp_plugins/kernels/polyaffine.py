import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic

from priorwarp import Device, Factor, Grid, InputError, Kernel, LinearMap, PlacedImage, Positive, read_image
from priorwarp.loops import Array

from ._regions import Share, labels_in

MOST_REGIONS = 4096
_FAINT = 2e-3
"""This much is taken off every weight, so that a point has few regions."""


@dataclass(frozen=True, eq=False)
class _Blend:
    grid: Grid
    weights: Any
    """Sparse, shaped (voxels, regions). Its rows add up to 1."""
    centres: np.ndarray
    radii: np.ndarray
    """Each region's root mean square distance from its centre."""
    name: str

    def at(self, points: np.ndarray) -> Any:
        """Sparse (n, regions): linear between the voxels, and the edge's beyond them."""
        from scipy.sparse import csr_array

        if points.shape[1] != self.grid.dim:
            raise InputError(f"{self.name} is {self.grid.dim}-D, and is being used in {points.shape[1]}-D.")
        last = np.subtract(self.grid.shape, 1)
        index = np.clip(self.grid.to_index(points), 0, last)
        low = np.minimum(index.astype(int), last - 1).astype(np.int32)
        shares, voxels, fractions = np.ones((len(low), 1)), np.zeros((len(low), 1), np.int32), (index - low).T
        for first, fraction, length in zip(low.T, fractions, self.grid.shape, strict=True):
            shares = np.hstack([shares * (1 - fraction)[:, None], shares * fraction[:, None]])
            voxels = voxels * length + first[:, None]
            voxels = np.hstack([voxels, voxels + 1])
        starts = np.arange(0, shares.size + 1, shares.shape[1], dtype=np.int32)
        corners = csr_array((shares.ravel(), voxels.ravel(), starts), (len(low), self.grid.size))
        corners.eliminate_zeros()
        return corners @ self.weights


class Polyaffine(Kernel):
    """Σⱼ wⱼ(x) wⱼ(y) (translation² + deformation² (x - cⱼ)·(y - cⱼ)): an affine field for each region, blended.

    wⱼ is region j's blurred share of a point, and cⱼ its centroid. Label 0 moves with the nearest region.
    """

    regions: PlacedImage
    """A label map on the fixed image, such as a parcellation's regions.nii.gz."""
    deformation: pydantic.NonNegativeFloat = 0.1
    """The standard deviation of the entries that turn, scale and shear: 0.1 is a stretch of 10%."""
    translation: Positive | None = None
    """That of each region's shift along each axis, in mm. By default a fifth of the regions' mean radius."""
    blend: pydantic.NonNegativeFloat | None = None
    """The standard deviation in mm with which the regions are blurred. By default a fifth of their mean radius."""

    @functools.cached_property
    def _blend(self) -> _Blend:
        from scipy import ndimage, sparse

        image = read_image(self.regions)
        grid, labels = image.space.grid, [label for label in labels_in(image, MOST_REGIONS) if label]
        if not labels:
            raise InputError(f"{image.name}: expected some region, and found only zeros.")
        indices = ndimage.value_indices(image.values.astype(int), ignore_value=0)
        places = [grid.to_world(np.transpose(indices[label])) for label in labels]
        radii = np.array([np.sqrt(each.var(axis=0).sum() + (grid.spacing**2).sum() / 12) for each in places])
        filled, numbers, columns = image.values, np.arange(grid.size, dtype=np.int32).reshape(grid.shape), []
        if not filled.all():
            filled = filled[*ndimage.distance_transform_edt(filled == 0, grid.spacing, False, True)]
        for label in labels:
            share = Share.of(filled == label, image, radii.mean() / 5 if self.blend is None else self.blend)
            kept = share.values > _FAINT * share.values.max()
            columns.append((share.values[kept] - _FAINT * share.values.max(), numbers[share.box][kept]))
        values, rows = map(np.concatenate, zip(*columns, strict=True))
        starts = np.cumsum([0, *(len(column) for column, _ in columns)], dtype=np.int32 if len(rows) < 2**31 else int)
        weights = sparse.csc_array((values / np.bincount(rows, values)[rows], rows, starts), (grid.size, len(labels)))
        return _Blend(grid, weights.tocsr(), np.array([each.mean(axis=0) for each in places]), radii, image.name)

    @property
    def shift(self) -> float:
        return self.translation or self._blend.radii.mean() / 5

    def modes(self, points: np.ndarray) -> Any:
        """Sparse (n, regions × (dim + 1)). Each component of the field is these times white noise of its own."""
        from scipy import sparse

        weights, size = self._blend.at(points), points.shape[1] + 1
        spreads, regions = np.array([self.deformation] * (size - 1) + [self.shift]), weights.indices
        values = (np.pad(points, ((0, 0), (0, 1)), constant_values=1) * spreads).repeat(np.diff(weights.indptr), axis=0)
        values -= (np.pad(self._blend.centres, ((0, 0), (0, 1))) * spreads).take(regions, axis=0)
        values *= weights.data[:, None]
        blocks = values[:, None], regions, weights.indptr
        return sparse.bsr_array(blocks, (len(points), size * weights.shape[1])).tocsr()

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (self.modes(x) @ self.modes(y).T).toarray()

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        probes = domain.resized(domain.thinned_shape(50_000)).points().reshape(-1, domain.dim)
        return _Regional(self, np.tile(self.modes(probes).power(2).mean(axis=0), domain.dim))


class _Regional(Factor):
    left_out = 0.0

    def __init__(self, kernel: Polyaffine, variances: np.ndarray) -> None:
        self.kernel, self._variances = kernel, variances

    @property
    def size(self) -> int:
        return len(self._variances)

    def variances(self) -> np.ndarray:
        return self._variances

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return _Sparse(self.kernel.modes(grid.points().reshape(-1, grid.dim)), (grid.dim, *grid.shape), device)

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return _Sparse(self.kernel.modes(points), points.T.shape, device)


class _Sparse(LinearMap):
    def __init__(self, modes: Any, shape: tuple[int, ...], device: Device) -> None:
        self.modes, self.shape, self.device = modes.astype(np.float32), shape, device

    def _times(self, matrix: Any, array: Array) -> Array:
        return self.device.asarray((matrix @ self.device.to_host(array).reshape(self.shape[0], -1).T).T)

    def apply(self, x: Array) -> Array:
        return self._times(self.modes, x).reshape(self.shape)

    def adjoint(self, y: Array) -> Array:
        return self._times(self.modes.T, y).reshape(-1)
