import math
from typing import Literal

import numpy as np

from priorwarp import Device, ExperimentError, Grid, LinkDistribution, LinkPrior, Positive

MOST_NEIGHBOURS = 400
_REACH = {"window": 1, "exponential": 3, "logistic": 2}
"""In multiples of `distance`: beyond it, the decay is under 5% and is taken for zero."""


class DDCRP(LinkPrior):
    """The distance-dependent Chinese restaurant process.

    A voxel links to another at distance d with weight f(d), or to itself with weight α. Regions are what links connect.
    """

    alpha: Positive = 1e-5
    decay: Literal["window", "exponential", "logistic"] = "window"
    """f(d) is 1 up to a, exp(-d / a), or 1 / (1 + exp(4 (d - a) / a))."""
    distance: Positive | None = None
    """a, in mm. By default a window holds the voxels that share a face, and the others take the longest voxel side."""

    def _neighbours(self, domain: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Their offsets in voxels (n, dim), and their weights."""
        if self.decay == "window" and self.distance is None:
            faces = np.eye(domain.dim, dtype=int)
            return np.vstack([faces, -faces]), np.ones(2 * domain.dim)
        scale = self.distance or domain.spacing.max()
        reach = _REACH[self.decay] * scale * (1 + 1e-6)
        steps = reach * np.linalg.norm(np.linalg.inv(domain.axes), axis=1)
        radii = np.minimum(steps, np.subtract(domain.shape, 1)).astype(int)
        if math.prod((2 * radii + 1).tolist()) <= 20 * MOST_NEIGHBOURS:
            offsets = np.indices(2 * radii + 1).reshape(domain.dim, -1).T - radii
            lengths = np.linalg.norm(offsets @ domain.axes.T, axis=1)
            near = (lengths > 0) & (lengths <= reach)
            if not near.any():
                raise ExperimentError(
                    f"prior.distance: no voxel is within {reach:.3g} mm of another. "
                    f"The working grid's least spacing is {domain.spacing.min():.3g} mm."
                )
            if near.sum() <= MOST_NEIGHBOURS:
                d = lengths[near] / scale
                decays = {"window": 1 + 0 * d, "exponential": np.exp(-d), "logistic": 1 / (1 + np.exp(4 * (d - 1)))}
                return offsets[near], decays[self.decay]
        raise ExperimentError(
            f"prior.distance: {scale:.3g} mm gives a voxel over the limit of {MOST_NEIGHBOURS} neighbours. "
            "Shorten it, or give a larger spacing."
        )

    def bind(self, domain: Grid, device: Device, mask: np.ndarray | None = None) -> LinkDistribution:
        mask = np.ones(domain.shape, bool) if mask is None else mask
        offsets, weights = self._neighbours(domain)
        numbers, margin = np.full(domain.shape, -1, np.int32), np.abs(offsets).max()
        numbers[mask] = np.arange(mask.sum())
        padded, indices = np.pad(numbers, margin, constant_values=-1), np.argwhere(mask) + margin
        targets = np.stack([numbers[mask], *(padded[*(indices + offset).T] for offset in offsets)], axis=1)
        return LinkDistribution(targets, np.concatenate([[self.alpha], weights]))
