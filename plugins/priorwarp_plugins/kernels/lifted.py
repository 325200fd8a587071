from abc import abstractmethod

import numpy as np

from priorwarp import ExperimentError, Factor, Grid, Kernel, Matrix, for_dimension


def square(matrix: tuple[tuple[float, ...], ...], dim: int, what: str) -> np.ndarray:
    if len(matrix) != dim:
        raise ExperimentError(f"{what}: expected {dim} rows in {dim}-D, found {len(matrix)}.")
    return for_dimension(matrix, dim, what)


class Mixing(Kernel):
    """A k Aᵀ: the covariance of a field whose every vector is multiplied by A."""

    kernel: Kernel

    @abstractmethod
    def mixing(self, dim: int) -> np.ndarray: ...

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        inner, matrix = self.kernel(x, y), self.mixing(x.shape[1])
        if inner.ndim == 2:
            return np.multiply.outer(inner, matrix @ matrix.T)
        return (inner.reshape(-1, matrix.size) @ np.kron(matrix, matrix).T).reshape(inner.shape)

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        return self.kernel.factor(domain, tolerance).mixed(self.mixing(domain.dim))


class Lifted(Mixing):
    """matrix · k · matrixᵀ, which couples the components."""

    matrix: Matrix
    """Square, and it may be singular."""

    def mixing(self, dim: int) -> np.ndarray:
        return square(self.matrix, dim, "lifted.matrix")
