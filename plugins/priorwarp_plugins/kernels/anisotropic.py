import numpy as np

from priorwarp import Matrix, Vector, for_dimension

from ._placed import frame
from .lifted import Mixing


class Anisotropic(Mixing):
    """A k A with A = Rᵀ diag(√scales) R: more motion in some directions than in others."""

    scales: Vector
    """What the variance along each of `axes` is multiplied by."""
    axes: Matrix | None = None
    """R: directions at right angles, as rows. The last may be left out. By default, the world's axes."""

    def __post_init__(self) -> None:
        if min(self.scales) < 0:
            raise ValueError(f"expected scales of 0 or more, found {list(self.scales)}.")
        if self.axes and len(set(self.scales[len(self.axes) :])) > 1:
            raise ValueError("the scales across the axis that is given differ, so a second axis is needed.")

    def mixing(self, dim: int) -> np.ndarray:
        rows = frame(self.axes, dim, "anisotropic.axes")
        return rows.T * np.sqrt(for_dimension(self.scales, dim, "anisotropic.scales")) @ rows
