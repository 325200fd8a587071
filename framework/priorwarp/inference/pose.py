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
"""That of each shift, as a share of the fixed image's size."""


class PoseModel:
    """start ∘ (x ↦ c + C(M)(x - c) + t), where M and t are linear in parameters that are N(0, I) beforehand.

    C(M) = (I - M/2)⁻¹(I + M/2) is Cayley's map, a rotation whenever M is skew. c is the fixed image's centre.
    """

    def __init__(self, start: np.ndarray, fixed: Grid, freedom: str) -> None:
        """`freedom` is "none", "rigid" or "affine"."""
        self.start, self.centre, dim = start, fixed.centre, fixed.dim
        unit = np.eye(dim + 1)
        shifts = [SHIFT * math.prod(fixed.extent) ** (1 / dim) * np.outer(unit[a], unit[dim]) for a in range(dim)]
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
        dim = len(self.centre)
        step = np.tensordot(parameters, self.generators, 1)
        half = np.linalg.inv(np.eye(dim) - step[:dim, :dim] / 2)
        derivatives = self.generators.copy()
        derivatives[:, :dim, :dim] = half @ derivatives[:, :dim, :dim] @ half
        after, before = self.start @ homogeneous(np.eye(dim), self.centre), homogeneous(np.eye(dim), -self.centre)
        return after @ homogeneous(2 * half - np.eye(dim), step[:dim, dim]) @ before, after @ derivatives @ before
