import numpy as np

from priorwarp import Factor, Grid, Kernel, Positive, separable_factor


class Gaussian(Kernel):
    """amplitude² exp(-r² / 2 length_scale²): infinitely smooth fields."""

    length_scale: Positive
    """In mm. Scalismo's `GaussianKernel(sigma)` has length_scale = sigma / √2."""
    amplitude: Positive = 1.0
    """The standard deviation of each component, in mm."""

    def _correlation(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * ((x - y) / self.length_scale) ** 2)

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.amplitude**2 * self._correlation(x[:, None], y).prod(axis=-1)

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        return separable_factor(domain, self._correlation, self.amplitude**2, tolerance)
