"""What kernels that have a place in the world share."""

from typing import Self

import numpy as np

from priorwarp import ExperimentError, Kernel, Scales, Vector, for_dimension


class Centred(Kernel):
    centre: Vector | None = None
    """In mm. By default the fixed image's centre or, where there is no image, the origin."""

    def resolved(self, scales: Scales) -> Self:
        return super().resolved(scales).replace(centre=self.centre or scales.grid.centre.round(6))

    def origin(self, dim: int) -> np.ndarray:
        return for_dimension(self.centre or (0,) * dim, dim, f"{self.type_name}.centre")


def frame(axes: tuple[tuple[float, ...], ...] | None, dim: int, what: str) -> np.ndarray:
    """Orthonormal rows that begin with the given directions."""
    if axes is None:
        return np.eye(dim)
    given = for_dimension(axes, dim, what)
    given = given / np.maximum(np.linalg.norm(given, axis=1, keepdims=True), 1e-300)
    if not np.allclose(given @ given.T, np.eye(len(given)), atol=0.02):
        raise ExperimentError(f"{what}: expected directions at right angles to each other, found {axes}.")
    return np.linalg.qr(given.T, mode="complete")[0].T
