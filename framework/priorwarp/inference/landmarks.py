"""The Gaussian density of landmark pairs, which the alignment and the likelihoods share."""

import numpy as np

from priorwarp.geometry.pairs import Pairs
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Curvature, Evaluator, Site
from priorwarp.loops import Array


class PairEvaluator(Evaluator):
    """Π N(moving point; φ(fixed point), the pair's noise)."""

    def __init__(self, pairs: Pairs, stage: Stage) -> None:
        self.device = stage.device
        # Measuring from the points' middle keeps float32 exact far from the origin.
        frame, middle = np.eye(pairs.fixed.shape[1] + 1), pairs.moving.mean(axis=0)
        frame[:-1, -1] = -middle
        self.site, self.targets = Site(pairs.fixed, frame), pairs.moving - middle
        self.roots = np.linalg.cholesky(np.linalg.inv(pairs.noise(stage.warp.pose)))

    def _whitened(self, positions: Array) -> np.ndarray:
        return np.einsum("nab,na->nb", self.roots, self.targets - self.device.to_host(positions).T)

    def log_density(self, positions: Array) -> float:
        return -0.5 * float((self._whitened(positions) ** 2).sum())

    def gradient(self, positions: Array) -> tuple[float, Array]:
        residuals = self._whitened(positions)
        return -0.5 * float((residuals**2).sum()), self.device.asarray(np.einsum("nab,nb->an", self.roots, residuals))

    def curvature(self, positions: Array) -> Curvature:
        return _Blocks(self.roots, self.device)


class _Blocks(Curvature):
    def __init__(self, roots: np.ndarray, device: Device) -> None:
        self.roots, self.noise_shape = device.asarray(roots.transpose(1, 2, 0)), roots.shape[1::-1]

    def apply(self, direction: Array) -> Array:
        return self.root((self.roots * direction[:, None]).sum(axis=0))

    def root(self, noise: Array) -> Array:
        return (self.roots * noise).sum(axis=1)
