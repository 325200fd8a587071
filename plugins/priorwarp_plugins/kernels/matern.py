import math
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Factor, Grid, Kernel, Positive, spectral_factor


class Matern(Kernel):
    """amplitude² 2^(1-ν) / Γ(ν) z^ν K_ν(z), with z = √(2ν) r / length_scale and Euclidean r."""

    length_scale: Positive
    """In mm."""
    amplitude: Positive = 1.0
    """The standard deviation of each component, in mm."""
    nu: Annotated[float, pydantic.Field(gt=0, le=50)] = 1.5
    """Smoothness: 0.5 is rough, and large values approach the Gaussian kernel."""

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        from scipy.special import kve

        nu = self.nu
        z = math.sqrt(2 * nu) / self.length_scale * np.linalg.norm(x[:, None] - y, axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):
            logarithm = (1 - nu) * math.log(2) - math.lgamma(nu) + nu * np.log(z) + np.log(kve(nu, z)) - z
        # The formula is 0 · ∞ at the ends of its range, where the limits are 1 and 0.
        return self.amplitude**2 * np.where(np.isfinite(logarithm), np.exp(np.minimum(logarithm, 0)), z < 1)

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
