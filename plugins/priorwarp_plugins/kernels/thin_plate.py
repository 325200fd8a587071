import math

import numpy as np

from priorwarp import Factor, Grid, StackedFactor, spectral_factor

from ._distance import distances
from ._splines import Spline

_CUT = 1 / 64
"""The square of the length, in length scales, below which the kernel is stationary."""


def _fine(r: np.ndarray, dim: int) -> np.ndarray:
    """The part of the spline kernel whose spectral density is 8π ∫ t exp(-t ω²) dt, for t up to `_CUT`."""
    from scipy.special import erfc, expn

    z = r**2 / (4 * _CUT)
    integral = expn(2, z) if dim == 2 else 2 * np.exp(-z) - 2 * np.sqrt(math.pi * z) * erfc(np.sqrt(z))
    return 8 * math.pi * (4 * math.pi) ** (-dim / 2) * _CUT ** (2 - dim / 2) * integral


class ThinPlate(Spline):
    """amplitude² r² log r in 2-D and -amplitude² r in 3-D, with r in length scales, made definite.

    Its fine part is definite as it is, and has a spectral factor. Only the rest has affine maps taken out.
    """

    def generator(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        from scipy.special import xlogy

        r, dim = distances(x, y), x.shape[1]
        return (xlogy(r**2, r) if dim == 2 else -r) - _fine(r, dim)

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return super().covariance(x, y) + self.amplitude**2 * _fine(distances(x, y) / self.side, x.shape[1])

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        from scipy.special import gammainc

        cut, gain = _CUT * self.side**2, 8 * math.pi * self.amplitude**2 * self.side ** (domain.dim - 4)

        def density(squared: np.ndarray) -> np.ndarray:
            x = np.maximum(cut * squared, 1e-9)
            return gain * cut**2 * gammainc(2, x) / x**2

        reach = 2 * math.sqrt(-cut * math.log(tolerance))
        bandwidth = 2 * tolerance ** (-1 / (4 - domain.dim)) / math.sqrt(cut)
        return StackedFactor([super().factor(domain, tolerance), spectral_factor(domain, density, reach, bandwidth)])
