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
        if self.kernel:
            return self

        def term(length_scale: float, amplitude: float) -> dict[str, float]:
            return {"length_scale": float(f"{length_scale:.4g}"), "amplitude": float(f"{amplitude:.4g}")}

        broad = {"type": "gaussian", **term(0.15 * scales.extent, 0.025 * scales.extent)}
        fine = {"type": "matern", "nu": 0.5, **term(6 * scales.detail, 1.5 * scales.detail)}
        return self.replace(kernel={"type": "sum", "terms": [broad, fine]})

    def bind(self, domain: Grid, device: Device) -> FieldDistribution:
        if self.kernel is None:
            raise ValueError("give a kernel, or bind the result of `resolved`")
        return FieldDistribution(self.kernel.factor(domain, self.tolerance), device)
