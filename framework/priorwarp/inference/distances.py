"""The density of residual distances, which the likelihoods on surfaces share."""

import copy
import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from priorwarp.inference.residuals import Residuals
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Curvature, Evaluator, Noise
from priorwarp.loops import Array

EVIDENCE = {2: 300, 3: 2000}
"""How many independent residuals a whole surface counts as, however finely it is meshed."""
LEAST_NOISE = 0.1
"""An estimate of the noise is at least this share of its level's spacing."""


@dataclass(frozen=True, eq=False)
class Gaps:
    """Residuals (m,), each of which changes as `directions` · Σ `weights` × the change of the positions `sites`."""

    residuals: Array
    directions: Array
    """(dim, m)"""
    sites: Array
    """(3, m) numbers of points."""
    weights: Array

    def apply(self, change: Array) -> Array:
        return ((change.take(self.sites, axis=1) * self.weights).sum(axis=1) * self.directions).sum(axis=0)

    def adjoint(self, values: Array, count: int, device: Device) -> Array:
        xp, sites = device.xp, self.sites.ravel()
        return device.asarray(
            xp.stack([xp.bincount(sites, (self.weights * row).ravel(), count) for row in self.directions * values])
        )

    @classmethod
    def of_points(cls, residuals: Array, directions: Array, sites: Array, device: Device) -> "Gaps":
        """Each depends on one point."""
        weights = device.zeros((3, len(sites)))
        weights[0] = 1
        return cls(residuals, directions, device.xp.stack([sites] * 3), weights)


class DistanceEvaluator(Evaluator):
    """A subclass sets `site` and gives `gaps`, then calls `weigh`."""

    def __init__(self, stage: Stage, residuals: Residuals) -> None:
        self.device, self.residuals, self.log_factor = stage.device, residuals, 0.0

    @abstractmethod
    def gaps(self, positions: Array) -> Gaps: ...

    def weigh(self, stage: Stage, shares: np.ndarray, noise: float | None) -> None:
        """`shares` are the residuals', of the area. Unless it is given, the noise is theirs as the stage begins."""
        grid = stage.fixed.grid
        self.counts = self.device.asarray(shares * EVIDENCE[grid.dim])
        least = LEAST_NOISE * float(grid.spacing.min())
        if noise is None:
            squares = self.gaps(stage.positions(self.site)).residuals ** 2
            noise = math.sqrt(self.device.dot(self.counts, squares) / self.device.total(self.counts))
            for _ in range(10 * self.residuals.robust):
                trust = self.residuals.costs(squares / max(noise, least) ** 2, 1, self.device)[1]
                noise = math.sqrt(self.device.dot(self.counts * trust, squares) / self.device.total(self.counts))
            noise = max(noise, least)
        self.deviation = max(noise, least) if stage.level else noise
        if self.residuals.noise_spread:
            self.noise = Noise(self.deviation, self.residuals.noise_spread, 2 * self.device.total(self.counts))

    def with_noise(self, log_factor: float) -> Evaluator:
        other = copy.copy(self)
        other.deviation, other.log_factor = self.deviation * math.exp(log_factor), log_factor
        return other

    def _scored(self, positions: Array) -> tuple[float, Gaps, Array]:
        """With each residual's precision."""
        gaps, device = self.gaps(positions), self.device
        costs, trust = self.residuals.costs((gaps.residuals / self.deviation) ** 2, 1, device)
        value = -0.5 * device.dot(self.counts, costs) - device.total(self.counts) * self.log_factor
        return value, gaps, self.counts * trust / self.deviation**2

    def log_density(self, positions: Array) -> float:
        return self._scored(positions)[0]

    def gradient(self, positions: Array) -> tuple[float, Array]:
        value, gaps, precisions = self._scored(positions)
        pulls = precisions * gaps.residuals
        self.noise_slope = self.device.dot(pulls, gaps.residuals) - self.device.total(self.counts)
        return value, gaps.adjoint(-pulls, positions.shape[1], self.device)

    def curvature(self, positions: Array) -> Curvature:
        _, gaps, precisions = self._scored(positions)
        return _AlongGaps(gaps, precisions**0.5, positions.shape[1], self.device)


class _AlongGaps(Curvature):
    def __init__(self, gaps: Gaps, roots: Array, count: int, device: Device) -> None:
        self.gaps, self.roots, self.count, self.device, self.noise_shape = gaps, roots, count, device, roots.shape

    def apply(self, direction: Array) -> Array:
        return self.root(self.roots * self.gaps.apply(direction))

    def root(self, noise: Array) -> Array:
        return self.gaps.adjoint(self.roots * noise, self.count, self.device)
