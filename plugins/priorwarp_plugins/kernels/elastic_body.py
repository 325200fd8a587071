from typing import Annotated

import numpy as np
import pydantic

from ._distance import distances
from ._splines import Spline


class ElasticBody(Spline):
    """Davis' spline, amplitude² (α r² I - 3 d dᵀ) r / α with α = 12 (1 - poisson_ratio) - 1, made definite.

    d is the difference of two points, in length scales, and r is its length.
    """

    poisson_ratio: Annotated[float, pydantic.Field(ge=0, le=0.5)] = 0.25
    """0.5 is incompressible."""

    def generator(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        d, r, axes = x[:, None] - y, distances(x, y), np.arange(x.shape[1])
        result = (d * (-3 / (11 - 12 * self.poisson_ratio) * r)[..., None])[..., None] * d[..., None, :]
        result[..., axes, axes] += (r * r * r)[..., None]
        return result
