from typing import Annotated, Self

import pydantic

from priorwarp import Device, FieldDistribution, Grid, Kernel, Prior, Scales


class GaussianProcess(Prior):
    """A zero-mean Gaussian field."""

    kernel: Kernel | None = None
    """By default, the sum of a broad and a fine kernel whose lengths follow the images'."""
    tolerance: Annotated[float, pydantic.Field(ge=1e-8, le=0.5)] = 0.01
    """The share of each term's variance that the basis may leave out."""

    def resolved(self, scales: Scales) -> Self:
        return self

    def bind(self, domain: Grid, device: Device) -> FieldDistribution:
        if self.kernel is None:
            raise ValueError("give a kernel, or bind the result of `resolved`")
        return FieldDistribution(self.kernel.factor(domain, self.tolerance), device)
