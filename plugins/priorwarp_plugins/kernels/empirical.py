import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Factor, Grid, Kernel, VectorField, Vectors, basis_factor, vector_function


class Empirical(Kernel):
    """The sample covariance of n fields, Σᵢ (uᵢ(x) - ū(x)) (uᵢ(y) - ū(y))ᵀ / (n - 1). Their mean is no part of it."""

    fields: Annotated[tuple[Vectors, ...], pydantic.Field(min_length=2)]
    """Files, `{file, convention}`, or functions of points. A file's field holds its edge values beyond its grid."""

    @functools.cached_property
    def _functions(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        return list(map(vector_function, self.fields))

    def _contrasts(self, values: np.ndarray) -> np.ndarray:
        """n - 1 combinations of the n fields, whose outer products add up to the covariance."""
        from scipy.linalg import helmert

        return np.tensordot((helmert(len(values)) / np.sqrt(len(values) - 1)).astype(values.dtype), values, 1)

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        left, right = (self._contrasts(np.array([u(points) for u in self._functions], float)) for points in (x, y))
        return np.tensordot(left, right, (0, 0)).transpose(0, 2, 1, 3)

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        stored = [u for u in self._functions if isinstance(u, VectorField) and u.space.dim == domain.dim]
        if len(stored) == len(self.fields):
            grid, *others = (u.space.grid for u in stored)
            if all(other.shape == grid.shape and np.allclose(other.affine, grid.affine) for other in others):
                return basis_factor(domain, grid, self._contrasts(np.array([u.vectors for u in stored])))
        nodes = domain.points().reshape(-1, domain.dim)
        values = np.array([u(nodes).T.astype(np.float32) for u in self._functions])
        return basis_factor(domain, domain, self._contrasts(values).reshape(-1, domain.dim, *domain.shape))
