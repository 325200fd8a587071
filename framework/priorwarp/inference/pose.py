"""The pose as a whitened block of the state."""

import itertools
import math

import numpy as np

from priorwarp.geometry.grid import Grid, homogeneous

TURN = 0.5
"""The prior's standard deviation of each angle, in radians."""
STRAIN = 0.1
"""That of each stretch and shear."""
SHIFT = 0.5
"""That of each shift, as a share of the region's size."""
TURNED = 40
"""A pose that turns by more degrees overrules the headers' orientation."""


def turn_in_degrees(pose: np.ndarray) -> float:
    """The angle of the rotation nearest to a homogeneous matrix."""
    left, _, right = np.linalg.svd(pose[:-1, :-1])
    cosine = (np.trace(left @ right) - (len(left) - 2)) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


class PoseModel:
    """start ∘ (x ↦ c + C(M)(x - c) + t), where M and t are linear in parameters that are N(0, I) beforehand.

    C(M) = (I - M/2)⁻¹(I + M/2) is Cayley's map, a rotation whenever M is skew. c is the centre of the region in use.
    """

    def __init__(self, start: np.ndarray, region: Grid, freedom: str) -> None:
        """`freedom` is "none", "rigid" or "affine"."""
        self.start, self.centre, dim = start, region.centre, region.dim
        self.region = region
        unit = np.eye(dim + 1)
        shifts = [SHIFT * math.prod(region.extent) ** (1 / dim) * np.outer(unit[a], unit[dim]) for a in range(dim)]
        pairs = [np.outer(unit[a], unit[b]) for a, b in itertools.combinations(range(dim), 2)]
        turns = [TURN * (pair - pair.T) for pair in pairs]
        strains = [STRAIN * np.diag(unit[a]) for a in range(dim)] + [STRAIN * (p + p.T) / math.sqrt(2) for p in pairs]
        chosen = {"none": [], "rigid": shifts + turns, "affine": shifts + turns + strains}[freedom]
        self.generators = np.reshape(chosen, (len(chosen), dim + 1, dim + 1))

    @property
    def size(self) -> int:
        return len(self.generators)

    def linearised(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The homogeneous matrix, and its derivative with respect to each parameter."""
        if not self.size:
            return self.start, self.generators
        dim = len(self.centre)
        step = np.tensordot(parameters, self.generators, 1)
        half = np.linalg.inv(np.eye(dim) - step[:dim, :dim] / 2)
        derivatives = self.generators.copy()
        derivatives[:, :dim, :dim] = half @ derivatives[:, :dim, :dim] @ half
        after, before = self.start @ homogeneous(np.eye(dim), self.centre), homogeneous(np.eye(dim), -self.centre)
        return after @ homogeneous(2 * half - np.eye(dim), step[:dim, dim]) @ before, after @ derivatives @ before

    def mean_squared_motion(self, derivatives: np.ndarray) -> np.ndarray:
        """Over the region, for a unit step of each parameter."""
        corners = self.region.corners().points().reshape(-1, self.region.dim)
        # A box's corners, drawn in by √3, have its second moments.
        probes = np.column_stack([self.centre + (corners - self.centre) / math.sqrt(3), np.ones(len(corners))])
        return ((derivatives @ probes.T) ** 2).sum(axis=1).mean(axis=1)
