import numpy as np

from priorwarp import Correlation, Grid, Kernel, Positive

from ._distance import distances


class Gaussian(Kernel):
    """amplitude² exp(-r² / 2 length_scale²): infinitely smooth fields."""

    length_scale: Positive
    """In mm. Scalismo's `GaussianKernel(sigma)` has length_scale = sigma / √2."""
    amplitude: Positive = 1.0
    """The standard deviation of each component, in mm."""

    def _correlation(self, r: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (r / self.length_scale) ** 2)

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.amplitude**2 * self._correlation(distances(x, y))

    def separable(self, domain: Grid) -> tuple[float, list[Correlation]]:
        return self.amplitude**2, [lambda x, y: self._correlation(x - y)] * domain.dim
