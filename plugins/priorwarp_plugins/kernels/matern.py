import math
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Factor, Grid, Kernel, Positive, spectral_factor

from ._distance import distances

_HALF_INTEGERS: dict[float, list[float]] = {0.5: [1], 1.5: [1, 1], 2.5: [1 / 3, 1, 1]}
_DEBYE = (
    np.array([-5, 0, 3, 0]) / 24,
    np.array([385, 0, -462, 0, 81, 0, 0]) / 1152,
    np.array([-425425, 0, 765765, 0, -369603, 0, 30375, 0, 0, 0]) / 414720,
)


def _correlation(z: np.ndarray, nu: float) -> np.ndarray:
    if nu in _HALF_INTEGERS:
        return np.polyval(_HALF_INTEGERS[nu], z) * np.exp(-z)
    if nu > 50:
        # K overflows here, and Debye's expansion of it is good to 1e-8.
        def series(p: np.ndarray | float) -> np.ndarray:
            return np.add(1, sum(np.polyval(u, p) / (-nu) ** n for n, u in enumerate(_DEBYE, 1)))

        excess = (z / nu) ** 2 / (np.hypot(1, z / nu) + 1)
        return np.exp(nu * (np.log1p(excess / 2) - excess)) / np.sqrt(1 + excess) * series(1 / (1 + excess)) / series(1)
    if z.size > 50_000 and (apart := z > 0).any():
        from scipy.interpolate import CubicSpline

        # K is slow, and a table of it in log z is good to 1e-10.
        logs = np.log(np.where(apart, np.clip(z, 1e-90, 1e3), 1))
        knots = np.arange(logs.min() - 0.02, logs.max() + 0.02, 0.005)
        return np.where(apart, CubicSpline(knots, _correlation(np.exp(knots), nu))(logs), 1)
    from scipy.special import kve

    with np.errstate(divide="ignore", invalid="ignore"):
        logarithm = (1 - nu) * math.log(2) - math.lgamma(nu) + nu * np.log(z) + np.log(kve(nu, z)) - z
    # The formula is 0 · ∞ at the ends of its range, where the limits are 1 and 0.
    return np.where(np.isfinite(logarithm), np.exp(np.minimum(logarithm, 0)), z < 1)


class Matern(Kernel):
    """amplitude² 2^(1-ν) / Γ(ν) z^ν K_ν(z), with z = √(2ν) r / length_scale and Euclidean r."""

    length_scale: Positive
    """In mm."""
    amplitude: Positive = 1.0
    """The standard deviation of each component, in mm."""
    nu: Annotated[float, pydantic.Field(gt=0, le=1e6)] = 1.5
    """Smoothness: 0.5 is rough, and large values approach the Gaussian kernel."""

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        z = math.sqrt(2 * self.nu) / self.length_scale * distances(x, y)
        return self.amplitude**2 * _correlation(z, self.nu)

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        nu, half = self.nu, domain.dim / 2
        corner = 2 * nu / self.length_scale**2
        gammas = math.exp(math.lgamma(nu + half) - math.lgamma(nu))
        peak = self.amplitude**2 * (4 * math.pi / corner) ** half * gammas
        # The kernel is under the tolerance beyond `reach`: the two terms are its Gaussian core and exponential tail.
        decades = -math.log(tolerance)
        reach = self.length_scale * math.sqrt(2 * decades + decades**2 / (2 * nu))
        # The variance beyond frequency b is at most tail · (1 + b² / corner)^-ν.
        tail = gammas / (nu * math.gamma(half))
        bandwidth = math.sqrt(corner * math.expm1(min(math.log(tail / tolerance) / nu, 100)))
        return spectral_factor(domain, lambda squared: peak * (1 + squared / corner) ** -(nu + half), reach, bandwidth)
