"""Covariance functions of deformation fields."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import ExperimentError, PluginError
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.plugin.component import Component


class Kernel(Component):
    """The covariance of a field between points, in mm². A scalar kernel gives each axis that covariance."""

    kind: ClassVar[str] = "kernels"

    @abstractmethod
    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Between world points x (n, d) and y (m, d): shaped (n, m), or (n, m, d, d) if matrix-valued."""

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        """A factor on the domain's box that leaves out about `tolerance` of the variance.

        It need not hold detail finer than the domain's spacing. See `separable_factor` and `spectral_factor`.
        """
        raise ExperimentError(f"The kernel '{self.type_name}' defines no `factor`, so it cannot drive a registration.")

    def __call__(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """`covariance`, with the shapes checked."""
        a, b = np.atleast_2d(np.asarray(x, dtype=float)), np.atleast_2d(np.asarray(y, dtype=float))
        result = self.covariance(a, b)
        scalar = (len(a), len(b))
        matrix = (*scalar, a.shape[1], a.shape[1])
        if result.shape not in (scalar, matrix):
            raise PluginError(
                f"{self.type_name}: expected a covariance of shape {scalar} or {matrix}, got {result.shape}."
            )
        return result

    def __add__(self, other: "Kernel") -> "Kernel":
        return Kernel.build({"type": "sum", "terms": (self, other)})
