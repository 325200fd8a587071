"""The densities of whitened residuals: Gaussian, or Student's t, which shrugs off outliers."""

from typing import Annotated

import pydantic

from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.plugin.component import Positive, Settings


class Residuals(Settings):
    """The parameters that likelihoods with a noise level share."""

    robust: bool = False
    """Whether the residuals follow Student's t distribution, of which `noise` is then the scale."""
    dof: Positive = 4.0
    """Its degrees of freedom. Fewer give heavier tails."""
    noise_spread: Annotated[float, pydantic.Field(ge=0, le=3)] | None = None
    """The prior's standard deviation of log noise, for samplers that draw. With 0 the noise is held."""

    def costs(self, squares: Array, components: int, device: Device) -> tuple[Array, Array | float]:
        """Minus twice the log density of residuals with these squared lengths, and its derivative by them."""
        if not self.robust:
            return squares, 1.0
        shape = self.dof + components
        return shape * device.xp.log1p(squares / self.dof), shape / (self.dof + squares)
