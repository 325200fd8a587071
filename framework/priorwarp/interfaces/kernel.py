"""Covariance functions of deformation fields."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import PluginError
from priorwarp.factors.factor import Factor
from priorwarp.factors.separable import Correlation, separable_factor
from priorwarp.geometry.grid import Grid
from priorwarp.plugin.component import Component


class Kernel(Component):
    """The covariance of a field between points, in mm². A scalar kernel gives each axis that covariance."""

    kind: ClassVar[str] = "kernels"

    @abstractmethod
    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Between world points x (n, d) and y (m, d): shaped (n, m), or (n, m, d, d) if matrix-valued."""

    def separable(self, domain: Grid) -> tuple[float, list[Correlation]] | None:
        """If it is a product over the domain's axes: its variance and correlations, as `separable_factor` takes."""
        return None

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        """A factor on the domain's box that leaves out about `tolerance` of the variance.

        It need not hold detail finer than the domain's spacing. Unless the kernel is `separable`, the default is dense.
        """
        if structure := self.separable(domain):
            return separable_factor(domain, structure[1], structure[0], tolerance)
        from priorwarp.factors.dense import dense_factor

        return dense_factor(domain, self, tolerance)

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

    def blocks(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The covariance shaped (n, m, d, d), even for a scalar kernel."""
        result = self(x, y)
        return result if result.ndim == 4 else np.multiply.outer(result, np.eye(np.shape(x)[-1]))

    def is_scalar(self, dim: int) -> bool:
        return self(np.zeros(dim), np.zeros(dim)).ndim == 2

    def __add__(self, other: "Kernel") -> "Kernel":
        return Kernel.build({"type": "sum", "terms": (self, other)})

    def __radd__(self, other: int) -> "Kernel":
        """Lets the built-in `sum` add kernels."""
        return self if other == 0 else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Kernel.build({"type": "product", "terms": (self, other)})
        return Kernel.build({"type": "scaled", "kernel": self, "scale": other})

    __rmul__ = __mul__
