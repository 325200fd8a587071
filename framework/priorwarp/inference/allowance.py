"""What a posterior on intensities does not know that it does not know, added to its draws.

The constants were set on landmarks in livers, a lung and a brain. docs/benchmarks.md has the figures.
"""

import math

import numpy as np

from priorwarp.compute.linear import Separable, blur, gaussian_weights, linear_weights, mix
from priorwarp.compute.sampling import interpolation
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.agreement import Agreement
from priorwarp.inference.climb import Fit
from priorwarp.inference.model import Model
from priorwarp.loops import Array

INDEPENDENT = 0.4
"""Residuals are correlated, so a voxel of level 1 counts for this much. So do the finer voxels that it covers."""
NOISY, CLEANEST = 0.17, 30
"""`ncc` takes all images as noisy. Where less is unexplained, a voxel counts the ratio cubed more, up to this."""
ROUGHNESS = 4.0
"""The local error is this many times √(unexplained share × voxel × the map's roughness)."""
MISSED = 2.0
"""Where nothing is explained, a smooth map may have missed by this many voxels too."""
OTHER_CONTRAST = 0.5
"""Between contrasts, only this much of the unexplained share is put down to the map."""
TAILS = 0.5
"""The standard deviation of the logarithm of each draw's own local scale."""
TEMPERATURE = 0.05
"""A rival's odds fall by a factor of e for each such loss in `Climb.gain`."""


def _level(model: Model) -> int:
    return min(1, model.pyramid.levels - 1, model.pyramid.coarsest)


def drawing_level(model: Model, warp: Warp) -> tuple[int, float]:
    """Where the posterior is taken, and the power of the likelihoods on intensities there."""
    level, boost = _level(model), 1.0
    if all(each.type_name == "ncc" for each in model.likelihoods if each.needs_moving):
        unexplained = 1 - Agreement(model.pyramid.stage(level, warp)).explained
        boost = float(np.clip((NOISY / max(unexplained, 1e-3)) ** 3, 1, CLEANEST))
    return level, boost * INDEPENDENT / 2 ** (model.domain.dim * (1 - level))


def _unexplained(model: Model, warp: Warp) -> Array:
    """At the nodes, the geometric mean over the two finest levels of 1 - ρ². It is 1 where there is no data."""
    device, control, found = warp.device, warp.control, []
    still = Warp.of_pose(np.eye(control.dim + 1), control, device)
    for level in (0, _level(model)):
        agreement = Agreement(model.pyramid.stage(level, warp))
        found.append(1 - linear_at(agreement.correlation**2, still.on(control, agreement.grid.inverse), device))
    return abs(found[0] * found[1]) ** 0.5 * (OTHER_CONTRAST if agreement.contrasts_differ else 1)


def _local_errors(model: Model, warp: Warp) -> Array:
    """In mm at the nodes: large where the images disagree and the map is rough, as where an organ slides."""
    device, control, xp = warp.device, warp.control, warp.device.xp
    near, moves = blur(control.shape, 1.0, device), mix(warp.pose[:-1, :-1] @ control.axes, warp.displacement, device)
    roughness = near.apply(((moves - near.apply(moves)) ** 2).sum(axis=0)) ** 0.5
    left_out = np.nan_to_num(model.prior.factor.left_out if model.prior else 0).item()
    unexplained, voxel = _unexplained(model, warp), model.pyramid.scales.detail
    errors = xp.sqrt(unexplained * (ROUGHNESS**2 * voxel * roughness + left_out + (MISSED * voxel) ** 2 * unexplained))
    if pairs := model.pairs:
        marks = interpolation(control, pairs.fixed, device).adjoint(xp.ones((1, len(pairs.fixed)), np.float32))
        errors *= xp.maximum(1 - 1.5 * (2 * math.pi) ** (control.dim / 2) * near.apply(marks[0]), 0)
    return errors


class Allowance:
    """Takes a draw's change at the nodes of a grid to one at the estimate's nodes. Both are in `unit` mm."""

    def __init__(self, model: Model, fit: Fit, grid: Grid, unit: float) -> None:
        warp, device = fit.warp, fit.warp.device
        self.device, control = device, warp.control
        # Under linear weights the spread would peak at the coarse nodes, and show their lattice.
        axes = zip(control.coordinates_in(grid), grid.shape, control.shape, strict=True)
        rows = [
            gaussian_weights(x.clip(0, n - 1), n, 0.55) if n < ours else linear_weights(x, n) for x, n, ours in axes
        ]
        self.to_nodes = Separable(rows, device)
        self.scale = _local_errors(model, warp) * (math.exp(-(TAILS**2)) / unit / control.dim**0.5)
        # Smooth noise of unit variance, from white noise on a grid of about four times the spacing.
        self.shape = (control.dim + 1, *(n // 4 + 2 for n in control.shape))
        rows = [np.subtract.outer(np.arange(n) / 4, np.arange(n // 4 + 2)) for n in control.shape]
        rows = [np.exp(-(gaps**2)) * (abs(gaps) < 2.5) for gaps in rows]
        self.smooth = Separable([row / np.linalg.norm(row, axis=1, keepdims=True) for row in rows], device)
        self.odds, self.to_rival = 0.0, None
        if fit.rival and fit.search:
            frame = np.diag([*[1 / unit] * control.dim, 1])
            self.odds = math.exp(-fit.search["rival_loss"] / TEMPERATURE)
            self.to_rival = fit.rival.on(control, frame, frame @ warp.pose) - warp.nodes(frame, frame @ warp.pose)

    def added(self, change: Array, rng: np.random.Generator) -> Array:
        noise = self.smooth.apply(self.device.normal(rng, self.shape))
        change, local = self.to_nodes.apply(change), noise[1:]
        local *= self.scale * self.device.xp.exp(TAILS * noise[0])
        change += local
        if rng.random() * (1 + self.odds) < self.odds:
            change += self.to_rival
        return change
