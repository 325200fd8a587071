from typing import Self

from priorwarp import Device, GaussianPrior, Grid, Kernel, Process, Scales, Vectors

_FOR_MESHES = ((0.6, 0.08), (0.2, 0.035), (0.07, 0.01))
"""The default terms' length scales and amplitudes, as shares of the mesh's size."""


class GaussianProcess(GaussianPrior):
    """A Gaussian field with any kernel."""

    kernel: Kernel | None = None
    """By default, the sum of a broad and a fine kernel whose lengths follow the images'."""
    mean: Vectors | None = None
    """In mm: a constant vector, a field's file or, from Python, a function of points (n, dim). By default, zero."""

    def resolved(self, scales: Scales) -> Self:
        if self.kernel:
            return super().resolved(scales)

        def term(length_scale: float, amplitude: float) -> dict[str, float]:
            return {"length_scale": float(f"{length_scale:.4g}"), "amplitude": float(f"{amplitude:.4g}")}

        if scales.is_mesh:
            terms = [{"type": "gaussian", **term(a * scales.extent, b * scales.extent)} for a, b in _FOR_MESHES]
            return self.replace(kernel={"type": "sum", "terms": terms})
        broad = {"type": "gaussian", **term(0.15 * scales.extent, 0.025 * scales.extent)}
        fine = {"type": "matern", "nu": 0.5, **term(6 * scales.detail, 1.5 * scales.detail)}
        return self.replace(kernel={"type": "sum", "terms": [broad, fine]})

    def process(self, domain: Grid, device: Device) -> Process:
        if self.kernel is None:
            raise ValueError("give a kernel, or bind the result of `resolved`")
        return Process.of(self.kernel, domain, rank=self.rank, tolerance=self.tolerance, mean=self.mean, device=device)
