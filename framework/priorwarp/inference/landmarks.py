"""The density of landmark pairs, which the alignment and the likelihoods share."""

import copy
import math

import numpy as np

from priorwarp.geometry.pairs import Pairs
from priorwarp.inference.residuals import Residuals
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.likelihood import Curvature, Evaluator, Noise, Site
from priorwarp.loops import Array


class PairEvaluator(Evaluator):
    """Π p(moving point - φ(fixed point)), with each pair's own noise."""

    def __init__(self, pairs: Pairs, stage: Stage, residuals: Residuals) -> None:
        self.device, self.residuals, self.log_factor = stage.device, residuals, 0.0
        # Measuring from the points' middle keeps float32 exact far from the origin.
        frame, middle = np.eye(pairs.fixed.shape[1] + 1), pairs.moving.mean(axis=0)
        frame[:-1, -1] = -middle
        self.site, self.targets = Site(pairs.fixed, frame), self.device.asarray((pairs.moving - middle).T)
        covariances = pairs.loosened(stage.slack).noise(stage.warp.pose)
        self.roots = self.device.asarray(np.linalg.cholesky(np.linalg.inv(covariances)).transpose(1, 2, 0))
        if residuals.noise_spread:
            typical = math.sqrt(np.einsum("naa->na", covariances).mean())
            self.noise = Noise(typical, residuals.noise_spread, 2 * pairs.fixed.size)

    def with_noise(self, log_factor: float) -> Evaluator:
        other = copy.copy(self)
        other.roots, other.log_factor = self.roots * math.exp(-log_factor), log_factor
        return other

    def _scored(self, positions: Array) -> tuple[float, Array, Array | float]:
        whitened = (self.roots * (self.targets - positions)[:, None]).sum(axis=0)
        costs, weights = self.residuals.costs((whitened**2).sum(axis=0), len(whitened), self.device)
        return -0.5 * self.device.total(costs) - whitened.size * self.log_factor, whitened, weights

    def log_density(self, positions: Array) -> float:
        return self._scored(positions)[0]

    def gradient(self, positions: Array) -> tuple[float, Array]:
        value, whitened, weights = self._scored(positions)
        self.noise_slope = self.device.total(weights * whitened**2) - whitened.size
        return value, (self.roots * (weights * whitened)).sum(axis=1)

    def curvature(self, positions: Array) -> Curvature:
        return _Blocks(self.roots * self._scored(positions)[2] ** 0.5)


class _Blocks(Curvature):
    def __init__(self, roots: Array) -> None:
        self.roots, self.noise_shape = roots, roots.shape[1:]

    def apply(self, direction: Array) -> Array:
        return self.root((self.roots * direction[:, None]).sum(axis=0))

    def root(self, noise: Array) -> Array:
        return (self.roots * noise).sum(axis=1)
