import math

import numpy as np

from priorwarp import Correlation, Factor, Grid, Kernel, Positive


class Scaled(Kernel):
    """scale · k."""

    kernel: Kernel
    scale: Positive
    """It multiplies the variance, so 4 doubles the field."""

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.scale * self.kernel(x, y)

    def separable(self, domain: Grid) -> tuple[float, list[Correlation]] | None:
        found = self.kernel.separable(domain)
        return (self.scale * found[0], found[1]) if found else None

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        if self.separable(domain):
            return super().factor(domain, tolerance)
        return self.kernel.factor(domain, tolerance).mixed(math.sqrt(self.scale) * np.eye(domain.dim))
