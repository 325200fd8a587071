"""How well two images agree from place to place under a map, whatever their contrasts."""

from priorwarp.compute.linear import blur
from priorwarp.geometry.resample import linear_at
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array

WINDOW = 1.7
"""The standard deviation of the windows, in voxels."""
FLAT = 1e-4
"""A window with this variance, in units of the image's squared range, counts by half."""
CHANCE, SAME = 0.5, 0.97
"""Contrasts differ if, of the agreement beyond chance, less than this share is positive correlation."""


def texture(values: Array, weight: Array, device: Device) -> Array:
    """With a local mean of zero and, unless it is flat, a local variance of one."""
    near = blur(values.shape, 1.0, device)
    total = device.xp.maximum(near.apply(weight), 1e-6)
    detail = values - near.apply(weight * values) / total
    return weight * detail / device.xp.sqrt(near.apply(weight * detail**2) / total + FLAT / 3)


class Agreement:
    """On the stage's fixed grid: the `correlation` in a window about each voxel, and how far that voxel `counts`.

    It counts where both images have data and the fixed one has texture.
    """

    def __init__(self, stage: Stage) -> None:
        self.grid, self.device, xp = stage.fixed.grid, stage.device, stage.device.xp
        moving, weight, f = stage.moving, stage.overlap / stage.share, stage.fixed.values
        m = linear_at(moving.values, stage.warp.on(self.grid, moving.grid.inverse), self.device)
        windows = blur(self.grid.shape, WINDOW, self.device)
        total = xp.maximum(windows.apply(weight), 1e-6)
        mean_f, mean_m, ff, mm, fm = (windows.apply(weight * each) / total for each in (f, m, f * f, m * m, f * m))
        variance_f, variance_m = abs(ff - mean_f**2), abs(mm - mean_m**2)
        self.correlation: Array = xp.clip((fm - mean_f * mean_m) / xp.sqrt(variance_f * variance_m + 1e-12), -1, 1)
        self.shared = self.device.total(weight)
        """How many voxels have data in both."""
        # A background that holds only noise is no texture.
        quiet = float(xp.quantile(variance_f[weight > 0][::7], 0.1))
        noise = min(4 * quiet, self.device.dot(weight, variance_f) / self.shared / 10)
        self.counts: Array = weight * variance_f / (variance_f + FLAT) / (1 + (noise / (variance_f + 1e-9)) ** 4)

    def mean(self, values: Array) -> float:
        return self.device.dot(self.counts, values) / (self.device.total(self.counts) or 1)

    @property
    def explained(self) -> float:
        """The mean share of a window's variance that the other image explains. The rest is noise."""
        return self.mean(self.correlation**2)

    @property
    def contrasts_differ(self) -> bool:
        strength = self.device.xp.maximum(abs(self.correlation) - CHANCE, 0) ** 2
        return self.mean(strength * (self.correlation > 0)) < SAME * self.mean(strength)
