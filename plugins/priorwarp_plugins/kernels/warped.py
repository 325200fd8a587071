import functools
from collections.abc import Callable

import numpy as np

from priorwarp import Correlation, Factor, Grid, Kernel, Matrix, Vectors, homogeneous, vector_function, warped_factor

from ._placed import Centred
from .lifted import square


class Warped(Centred):
    """k(φ(x), φ(x′)), with φ(x) = centre + matrix (x - centre) + displacement(x)."""

    kernel: Kernel
    matrix: Matrix | None = None
    """Square. A 2 on its diagonal halves the length scale along that axis."""
    displacement: Vectors | None = None
    """In mm: a constant vector, a field's file or, from Python, a function of points (n, dim)."""

    def __post_init__(self) -> None:
        if self.matrix is None and self.displacement is None:
            raise ValueError("expected a `matrix`, a `displacement`, or both.")

    @functools.cached_property
    def _shifts(self) -> Callable[[np.ndarray], np.ndarray]:
        return np.zeros_like if self.displacement is None else vector_function(self.displacement)

    def _affine(self, dim: int) -> np.ndarray:
        matrix = square(self.matrix, dim, "warped.matrix") if self.matrix else np.eye(dim)
        return homogeneous(matrix, (np.eye(dim) - matrix) @ self.origin(dim))

    def _mapped(self, x: np.ndarray) -> np.ndarray:
        affine = self._affine(x.shape[1])
        return x @ affine[:-1, :-1].T + affine[:-1, -1] + self._shifts(x)

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.kernel(self._mapped(x), self._mapped(y))

    def separable(self, domain: Grid) -> tuple[float, list[Correlation]] | None:
        moved = Grid(domain.shape, self._affine(domain.dim) @ domain.affine)
        if self.displacement is not None or not moved.spacing.all() or not moved.is_parallel(domain):
            return None

        def stretched(correlation: Correlation, by: float) -> Correlation:
            return lambda x, y: correlation(by * x, by * y)

        found = self.kernel.separable(moved)
        return (found[0], list(map(stretched, found[1], moved.spacing / domain.spacing))) if found else None

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        mapping = self._affine(domain.dim) if self.displacement is None else self._mapped
        return warped_factor(domain, lambda on: self.kernel.factor(on, tolerance), mapping)
