import functools
from collections.abc import Callable

import numpy as np

from priorwarp import BasisFactor, Factor, Grid, Kernel, Vectors, vector_function


class OuterProduct(Kernel):
    """f(x) f(x′)ᵀ: one mode, with a standard deviation of 1."""

    function: Vectors
    """f in mm: a constant vector, a field's file or, from Python, a function of points (n, dim)."""

    @functools.cached_property
    def _vectors(self) -> Callable[[np.ndarray], np.ndarray]:
        return vector_function(self.function)

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.einsum("na,mb->nmab", self._vectors(x), self._vectors(y))

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        vectors = self._vectors(domain.points().reshape(-1, domain.dim))
        return BasisFactor(domain, vectors.T.reshape(1, domain.dim, *domain.shape))
