from typing import Any, Self

import numpy as np

from priorwarp import Device, GaussianPrior, Grid, Kernel, Process, Scales, Survey, Vectors

from ..kernels.sum import Sum

_FOR_MESHES = ((0.6, 0.08), (0.2, 0.035), (0.07, 0.01))
"""The default terms' length scales and amplitudes, as shares of the mesh's size."""
_MOST_STRAIN = 0.4
"""No amplitude is raised past this share of its length scale, where most draws would tear or fold."""


def _term(length_scale: float, amplitude: float, kind: str = "gaussian", **others: float) -> dict[str, Any]:
    return {
        "type": kind,
        "length_scale": float(f"{length_scale:.4g}"),
        "amplitude": float(f"{amplitude:.4g}"),
        **others,
    }


def _most_gain(kernel: Any) -> float:
    has_both = {"amplitude", "length_scale"} <= set(kernel.parameters())
    return max(_MOST_STRAIN * float(np.min(kernel.length_scale)) / kernel.amplitude, 1) if has_both else np.inf


def _amplified(kernel: Any, gain: float) -> Kernel:
    if "amplitude" in kernel.parameters():
        return kernel.replace(amplitude=float(f"{gain * kernel.amplitude:.3g}"))
    return kernel * float(f"{gain**2:.3g}")


class GaussianProcess(GaussianPrior):
    """A Gaussian field with any kernel."""

    kernel: Kernel | None = None
    """By default, the sum of a broad, a middling and a fine kernel whose lengths follow the images'."""
    mean: Vectors | None = None
    """In mm: a constant vector, a field's file or, from Python, a function of points (n, dim). By default, zero."""
    learn: bool | None = None
    """Whether the amplitude of each term of the kernel is learnt from a pair of images. By default only the default
    kernel's are, and not with a `rank` or `landmarks`."""

    def __post_init__(self) -> None:
        if self.learn and (self.rank or self.landmarks):
            raise ValueError("a prior with a `rank` or `landmarks` cannot `learn`.")

    def resolved(self, scales: Scales) -> Self:
        if self.kernel:
            return super().resolved(scales)
        extent, detail = scales.extent, scales.detail
        if scales.is_mesh:
            return self.replace(
                kernel={"type": "sum", "terms": [_term(a * extent, b * extent) for a, b in _FOR_MESHES]}
            )
        terms = [_term(0.15 * extent, 0.025 * extent), _term(0.06 * extent, 0.008 * extent)]
        terms.append(_term(6 * detail, 1.5 * detail, "matern", nu=0.5))
        learn = self.learn is not False and not (self.rank or self.landmarks)
        return self.replace(kernel={"type": "sum", "terms": terms}, learn=learn)

    @property
    def learns(self) -> bool:
        return bool(self.learn)

    def learnt(self, survey: Survey) -> Self:
        assert self.kernel
        terms = self.kernel.terms if isinstance(self.kernel, Sum) else [self.kernel]
        lengths = [np.min(getattr(term, "length_scale", None) or np.inf) for term in terms]
        gains = survey.gains(terms, [_most_gain(term) for term in terms], [each < max(lengths) for each in lengths])
        return self.replace(kernel=Sum(terms=tuple(map(_amplified, terms, gains))), learn=False)

    def process(self, domain: Grid, device: Device) -> Process:
        if self.kernel is None:
            raise ValueError("give a kernel, or bind the result of `resolved`")
        return Process.of(self.kernel, domain, rank=self.rank, tolerance=self.tolerance, mean=self.mean, device=device)
