"""An image made ready for comparison: standardised, with its missing and masked voxels marked, at some resolution."""

from dataclasses import dataclass, replace

import numpy as np

from priorwarp.compute.linear import Separable, gaussian_weights
from priorwarp.compute.sampling import interpolation
from priorwarp.errors import InputError
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image
from priorwarp.geometry.resample import nearest_values
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.warning import warn

THIN = 8
"""No axis is shrunk to fewer voxels than this."""
BLUR = 0.6
"""The smoothing that goes with shrinking, in the new voxels. More than aliasing needs, it widens the basins."""
BARELY = 1.3
"""No axis is shrunk by less than this factor."""


@dataclass(frozen=True, eq=False)
class Layer:
    """`values` is (intensity - offset) / scale, which lies mostly in [0, 1].

    `weight` is 1 where there is data and 0 where there is none, or None if there is data everywhere. Where there is
    none, the values are a smooth continuation of their surroundings.
    """

    grid: Grid
    values: Array
    weight: Array | None
    offset: float
    scale: float
    device: Device

    @classmethod
    def of(cls, image: Image, mask: Image | None, device: Device) -> "Layer":
        values, grid = image.values, image.space.grid
        valid = np.isfinite(values) if values.dtype.kind == "f" else None
        if valid is not None and (missing := valid.size - np.count_nonzero(valid)):
            warn(f"{image.name}: {missing} voxel(s) are NaN or infinite, and count as missing.")
        else:
            valid = None
        if mask is not None:
            inside = _mask_on(image, mask, device)
            valid = inside if valid is None else valid & inside
        usable = values.ravel(order="K") if valid is None else values[valid]
        low, high = _range(usable, image.name + (f" within {mask.name}" if mask else ""))
        scaled = np.subtract(values, low, dtype=np.result_type(values.dtype, np.float32))
        scaled *= 1 / (high - low)
        # Clipping keeps a few wild voxels from outweighing all the rest.
        standard = device.asarray(np.clip(scaled, -1, 2, out=scaled))
        if valid is None or valid.all():
            return cls(grid, standard, None, low, high - low, device)
        weight = device.asarray(valid)
        standard = device.xp.where(weight > 0, standard, 0)
        return cls(grid, _continued(standard, weight, grid, device), weight, low, high - low, device)

    @property
    def present(self) -> Array:
        """`weight`, spelt out even where there is data everywhere."""
        return self.device.xp.ones_like(self.values) if self.weight is None else self.weight

    @property
    def usable(self) -> float:
        """How many voxels have data."""
        return self.grid.size if self.weight is None else self.device.total(self.weight)

    def on_host(self) -> "Layer":
        values, weight = (None if each is None else self.device.to_host(each) for each in (self.values, self.weight))
        return replace(self, values=values, weight=weight, device=self.device.host)

    def _coarser(self, spacing: float) -> Grid:
        ratio, shape = spacing / self.grid.spacing, self.grid.shape
        return self.grid.resized(
            np.maximum(np.round(shape / np.where(ratio > BARELY, ratio, 1)), np.minimum(shape, THIN))
        )

    def _smoothed(self, coarse: Grid, onto: Grid) -> "Layer":
        if coarse.shape == self.grid.shape:
            return self
        smooth = _smoothing(self.grid, coarse, onto, self.device)
        weight = None if self.weight is None else smooth.apply(self.weight)
        return replace(self, grid=onto, values=smooth.apply(self.values), weight=weight)

    def shrunk(self, spacing: float) -> "Layer":
        """Smoothed and resampled to about this spacing, along the axes that are clearly finer."""
        coarse = self._coarser(spacing)
        return self._smoothed(coarse, coarse)

    def blurred(self, spacing: float) -> "Layer":
        """Smoothed as by `shrunk` but left on its own grid, where interpolating it errs far less."""
        return self._smoothed(self._coarser(spacing), self.grid)

    def trimmed(self) -> "Layer":
        """Without the margins in which there is no data."""
        if self.weight is None:
            return self
        return self.cropped(bounding_box(self.weight, self.device, margin=2))

    def cropped(self, box: tuple[slice, ...]) -> "Layer":
        values, weight = (None if a is None else self.device.asarray(a[box]) for a in (self.values, self.weight))
        return replace(self, grid=self.grid.cropped(box), values=values, weight=weight)


def bounding_box(weight: Array, device: Device, margin: int = 0) -> tuple[slice, ...]:
    """The least box that holds every voxel of positive weight, or the first voxel if there is none."""
    used, axes = weight > 0, set(range(weight.ndim))
    spans = [np.flatnonzero(device.to_host(used.any(axis=tuple(axes - {axis})))) for axis in sorted(axes)]
    return tuple(slice(max(s[0] - margin, 0), s[-1] + 1 + margin) if s.size else slice(0, 1) for s in spans)


def _mask_on(image: Image, mask: Image, device: Device) -> np.ndarray:
    if mask.space.dim != image.space.dim:
        raise InputError(f"{mask.name} is {mask.space.dim}-D, but the image {image.name} is {image.space.dim}-D.")
    marked = np.nan_to_num(mask.values) != 0
    if not marked.any():
        raise InputError(f"{mask.name}: the mask is empty. It should be non-zero where {image.name} is to be used.")
    inside = nearest_values(marked, mask.space.grid_in(image.space), image.space.grid, device)
    if not inside.any():
        raise InputError(f"{mask.name}: the mask lies wholly outside {image.name}. Compare their headers' origins.")
    return inside


def _without_far_top(ordered: np.ndarray) -> np.ndarray:
    """Drop a constant or a small cluster that lies far above all the rest, such as padding or metal."""
    last = min(int(0.98 * len(ordered)), int(np.searchsorted(ordered, ordered[-1]))) - 1
    rest = ordered[max(last, 0) :]
    spans = rest[:-1] - ordered[len(ordered) // 1000]
    far = np.flatnonzero((spans > 0) & (np.diff(rest) > 3 * spans))
    return ordered[: max(last, 0) + far[0] + 1] if far.size else ordered


def _range(values: np.ndarray, name: str) -> tuple[float, float]:
    """The intensities that leave out a thousandth of the voxels at each end, or else the extremes."""
    if not values.size:
        raise InputError(f"{name}: every voxel is missing (NaN or infinite).")
    sample = np.sort(values[:: values.size // 200_000 | 1]).astype(float)
    sample = -_without_far_top(-_without_far_top(sample)[::-1])[::-1]
    low, high = np.quantile(sample, [0.001, 0.999])
    if low == high:
        low, high = values.min(), values.max()
    if low == high:
        raise InputError(f"{name}: the image is constant ({float(low):g}), so there is nothing to register.")
    return float(low), float(high)


def _smoothing(fine: Grid, coarse: Grid, onto: Grid, device: Device) -> Separable:
    """The smoothing that takes the fine grid's detail to the coarse grid's, evaluated on a third."""

    def weights(centres: np.ndarray, n: int, fewer: int) -> np.ndarray:
        # What stays on the fine grid will be interpolated, which blurs it by a further variance of 1/6 on average.
        sigma = np.sqrt(max(BLUR**2 * ((n / fewer) ** 2 - 1) - (onto is fine) / 6, 0.16))
        return gaussian_weights(centres, n, sigma) if fewer < n else np.eye(n)

    return Separable(list(map(weights, onto.coordinates_in(fine), fine.shape, coarse.shape)), device)


def _continued(weighted: Array, weight: Array, grid: Grid, device: Device) -> Array:
    """weighted / weight, filled in from ever coarser averages where the weight vanishes."""
    if max(grid.shape) == 1:
        return weighted / weight
    coarse = grid.resized([(n + 1) // 2 for n in grid.shape])
    shrink = _smoothing(grid, coarse, coarse, device)
    around = _continued(shrink.apply(weighted), shrink.apply(weight), coarse, device)
    trust = device.xp.maximum(0.05 * float(weight.max()) - weight, 0)
    return (weighted + trust * interpolation(coarse, grid, device).apply(around)) / (weight + trust)
