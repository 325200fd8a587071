"""What a likelihood is bound to."""

import functools
from dataclasses import dataclass

from priorwarp.errors import InputError
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.layer import Layer
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Site
from priorwarp.loops import Array


class NoOverlapError(InputError):
    """Under the current estimate, the images share too few usable voxels to be compared."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The two images at one pyramid level, and the estimate with which the stage begins."""

    fixed: Layer
    moving: Layer
    warp: Warp
    level: int = 0

    @property
    def device(self) -> Device:
        return self.fixed.device

    def positions(self, site: Site) -> Array:
        """The starting estimate at a site."""
        return self.warp.on(site.where, site.frame)

    @functools.cached_property
    def overlap(self) -> Array:
        """On the fixed grid, how far each voxel has data in both images under the starting estimate, from 0 to 1.

        It is held for the stage. So a map can neither shed a voxel's cost by moving it off the moving image (it then
        meets the value at the edge), nor win voxels by stretching that image over them.
        """
        xp, moving = self.device.xp, self.moving
        positions = self.warp.on(self.fixed.grid, moving.grid.inverse)
        present = xp.ones_like(moving.values) if moving.weight is None else moving.weight
        weight = linear_at(present, positions, self.device)
        if moving.weight is not None:
            weight *= weight
        if self.fixed.weight is not None:
            weight *= self.fixed.weight
        if self.device.total(weight) < 2:
            raise NoOverlapError(
                "The images do not overlap, or not within their masks. "
                "If their headers put them far apart, set `alignment` to rigid or affine."
            )
        return weight
