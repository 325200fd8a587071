"""The resolutions at which a pair is compared, and the control grid of the field at each."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pydantic

from priorwarp.geometry.grid import Grid
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.warp import Warp
from priorwarp.inference.layer import BARELY, THIN, Layer
from priorwarp.inference.sources import Sources, size_of
from priorwarp.inference.stage import Stage
from priorwarp.plugin.component import Positive, Settings

COARSEST = {2: 28, 3: 18}
"""The coarsest level has about this many voxels along a side of the smaller image."""


class PyramidSettings(Settings):
    levels: Annotated[int, pydantic.Field(ge=1, le=12)] | None = None
    """How many resolutions, each half the next. By default, as many as the images allow."""
    spacing: Positive | None = None
    """The finest level's voxel size in mm. By default, the fixed image's, unless both images are oversampled."""
    control_step: Annotated[float, pydantic.Field(ge=1)] | None = None
    """The distance between the field's nodes, in voxels of each level. By default 2, and up to 3 for thick slices."""
    search: bool = True
    """Whether block matching may propose a rival to the coarse levels' estimate."""


@dataclass(frozen=True)
class Scales:
    """The lengths of a pair, in mm, to which defaults are proportional."""

    detail: float
    """The side of a cube as large as a voxel of the finest level."""
    extent: float
    """The side of a cube as large as the fixed image."""
    dim: int
    grid: Grid
    """The fixed image's."""
    is_mesh: bool = False
    """Whether the fixed data are a mesh, of which `extent` is then the size."""

    @classmethod
    def of(cls, grid: Grid, detail: np.ndarray | None = None) -> "Scales":
        return cls(
            _geometric_mean(grid.spacing if detail is None else detail), _geometric_mean(grid.extent), grid.dim, grid
        )


def _geometric_mean(values: np.ndarray) -> float:
    return float(np.exp(np.log(values).mean()))


def detail(layer: Layer) -> np.ndarray:
    """Along each axis, the spacing that holds an image's detail: its own, unless it is oversampled.

    That is 1.25 times the distance at which the slope's autocorrelation falls to a half, which resampling leaves as
    it was. Edges and noise dominate the slope, so only an image with neither counts as oversampled.
    """
    xp, shape = layer.device.xp, layer.grid.shape
    steps = np.ones(len(shape))
    for axis, n in enumerate(shape):
        stride = max(1, round((layer.grid.size / 500_000) ** (1 / (len(shape) - 1))))
        lines = tuple(slice(None) if other == axis else slice(None, None, stride) for other in range(len(shape)))
        slope = xp.diff(xp.moveaxis(layer.values[lines], axis, 0), axis=0)
        if layer.weight is not None:
            slope *= xp.moveaxis(layer.weight[lines], axis, 0)[1:]
        slope = layer.device.asarray(slope)
        energy, previous, limit = layer.device.dot(slope, slope), 1.0, n / 32
        for lag in range(1, math.ceil(limit) + 1 if energy and limit > 1 else 0):
            correlation = layer.device.dot(slope[lag:], slope[:-lag]) / energy
            if correlation <= 0.5:
                limit = min(limit, 1.25 * (lag - (0.5 - correlation) / (previous - correlation)))
                break
            previous = correlation
        steps[axis] = limit if limit > BARELY and energy else 1
    return steps * layer.grid.spacing


def _shared_detail(fixed: Layer, moving: Layer) -> np.ndarray:
    """Along the fixed axes, the finer of the two images' detail, but no finer than the fixed voxels."""
    nearest_axes = np.abs(fixed.grid.axes.T @ (moving.grid.axes / moving.grid.spacing)).argmax(axis=1)
    finer = np.minimum(detail(fixed), detail(moving)[nearest_axes])
    return np.where(finer > BARELY * fixed.grid.spacing, finer, fixed.grid.spacing)


class Pyramid:
    """Level 0 is the finest. Each further one doubles the least spacing; coarser axes join in as it passes them."""

    def __init__(self, fixed: Layer, moving: Layer, settings: PyramidSettings, sources: Sources):
        self.native, self.device, self.settings = fixed.grid, fixed.device, settings
        self.sources, self.spaces = sources, sources.spaces
        self.originals = fixed, moving
        self.matches: dict[tuple[int, bytes, bool], Any] = {}
        fixed, moving = fixed.trimmed(), moving.trimmed()
        self.region = fixed.grid
        if settings.spacing:
            fixed, moving = fixed.shrunk(settings.spacing), moving.shrunk(settings.spacing)
        self.finest = fixed.grid.spacing if settings.spacing else _shared_detail(fixed, moving)
        moving = moving.shrunk(fixed.grid.spacing.min())
        # An oversampled pair must carry no more weight than its detail warrants. It is compared at every n-th voxel,
        # which needs no interpolation, and each of those counts for a share.
        strides = (self.finest / fixed.grid.spacing + 0.15).astype(int)
        thinned = fixed.cropped(tuple(slice(n // 2, None, n) for n in strides))
        self._layers, self._last_shrunk = [(thinned, moving)], (fixed, moving)
        self._finest_share = min(1.0, float(np.prod(thinned.grid.spacing / self.finest)))
        self.coarsest = 0
        while self._can_shrink(self.spacing(self.coarsest + 1), fixed.grid, moving.grid):
            self.coarsest += 1
        self.levels = settings.levels or self.coarsest + 1

    @staticmethod
    def _can_shrink(spacing: np.ndarray, *grids: Grid) -> bool:
        sides = [
            _geometric_mean(np.maximum(grid.extent / np.maximum(spacing.min(), grid.spacing), THIN)) for grid in grids
        ]
        target, longest = COARSEST[len(spacing)], max(grid.extent.max() for grid in grids) / spacing.min()
        return min(sides) > target / math.sqrt(2) or max(sides) > 2 * target or longest > 8 * target

    @property
    def scales(self) -> Scales:
        scales, fixed = Scales.of(self.native, self.finest), self.sources.given[0]
        return replace(scales, extent=size_of(fixed, scales.dim), is_mesh=True) if isinstance(fixed, Mesh) else scales

    def spacing(self, level: int) -> np.ndarray:
        return np.maximum(self.finest, self.finest.min() * 2**level)

    def layers(self, level: int) -> tuple[Layer, Layer]:
        """The fixed and the moving image at a level."""
        while len(self._layers) <= level:
            (fixed, moving), spacing = self._last_shrunk, self.finest.min() * 2 ** len(self._layers)
            self._last_shrunk = fixed.shrunk(spacing), moving.shrunk(spacing)
            self._layers.append((self._last_shrunk[0], moving.blurred(spacing)))
        return self._layers[level]

    def coarse_level(self, voxels: int) -> int:
        """The finest with no more voxels, or else the coarsest. It is level 0 only if there is no other."""
        return next((n for n in range(1, self.coarsest) if self.layers(n)[0].grid.size <= voxels), self.coarsest)

    def control(self, level: int) -> Grid:
        """A grid that covers the fixed image and at least a node more. Its nodes lie on the image's voxel centres."""
        spacing = self.spacing(level)
        usual = min(2 * _geometric_mean(spacing) / spacing.min(), 3)
        wanted = np.maximum((self.settings.control_step or usual) * spacing.min(), spacing)
        shape = np.array(self.native.shape)
        step = np.clip(np.round(wanted / self.native.spacing), 1, np.maximum(shape // 2, 1))
        cells = np.ceil((shape - 1) / step) + 2
        return self.native.parallel(-((cells * step - (shape - 1)) // 2), step, cells + 1)

    def stage(self, level: int, warp: Warp) -> Stage:
        share = 1.0 if level else self._finest_share
        return Stage(
            *self.layers(level), warp, self.spaces, level, share, given=self.sources, unblurred=self.originals[1]
        )
