"""What a likelihood is bound to."""

import functools
from dataclasses import dataclass

from priorwarp.errors import InputError
from priorwarp.geometry.image import Space
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.layer import Layer
from priorwarp.inference.sources import Sources
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Site
from priorwarp.loops import Array


class NoOverlapError(InputError):
    """Under the current estimate, the images share no usable voxel."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The two images at one pyramid level, and the estimate with which the stage begins."""

    fixed: Layer
    moving: Layer
    warp: Warp
    spaces: tuple[Space, Space | None]
    """Where the two images lie in the world. Without a moving image, the layer `moving` is the fixed one."""
    level: int = 0
    share: float = 1.0
    """What a voxel counts for: less than 1 where the images are oversampled."""
    slack: float = 0.0
    """Landmarks count as no more precise than this, in mm. Tight ones would keep the optimiser from the intensities."""
    given: Sources | None = None
    unblurred: Layer | None = None
    is_aligning: bool = False
    """Alignment comes before learning. What is `learnt` must not count in it, or a resolved experiment would differ."""

    @property
    def sources(self) -> Sources:
        """The inputs as they were given, and as surfaces."""
        if self.given is None:
            raise InputError("This stage has only intensities, and no surfaces.")
        return self.given

    @property
    def original(self) -> Layer:
        """The moving image at its own resolution, whatever the level."""
        return self.unblurred or self.moving

    @property
    def device(self) -> Device:
        return self.fixed.device

    def positions(self, site: Site) -> Array:
        """The starting estimate at a site."""
        return self.warp.on(site.where, site.frame)

    @functools.cached_property
    def overlap(self) -> Array:
        """On the fixed grid, how far each voxel has data in both images under the starting estimate, up to `share`.

        It is held for the stage. So a map can neither shed a voxel's cost by moving it off the moving image (it then
        meets the value at the edge), nor win voxels by stretching that image over them.
        """
        moving = self.moving
        positions = self.warp.on(self.fixed.grid, moving.grid.inverse)
        weight = linear_at(moving.present, positions, self.device)
        if self.fixed.weight is not None:
            weight *= self.fixed.weight
        if not (largest := float(weight.max())) > 1e-6:
            raise NoOverlapError(
                "The images do not overlap, or not within their masks. Under `alignment: none`, their headers put them "
                "apart. Otherwise the fit has run off, which a likelihood that does not suit the images can cause."
            )
        if self.fixed.weight is not None or moving.weight is not None:
            # A voxel that averages over filled-in values no longer matches the other image, so it counts for much less.
            weight /= largest
            weight *= weight > 0.4
            for _ in range(3):
                weight *= weight
        weight *= self.share
        return weight
