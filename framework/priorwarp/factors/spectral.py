"""The factor of a stationary kernel, from its spectral density."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from priorwarp.errors import ExperimentError
from priorwarp.factors.factor import Factor, StackedFactor
from priorwarp.factors.tensor import AxisBasis, TensorFactor, half_wavelengths
from priorwarp.geometry.grid import Grid

Density = Callable[[np.ndarray], np.ndarray]


def _box(domain: Grid, reach: float, bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
    """The padded box's width and number of modes along each axis."""
    widths = (np.array(domain.shape) - 1) * domain.spacing + reach
    return widths, np.floor(np.minimum(bandwidth / math.pi, 1 / domain.spacing) * widths + 1e-6) + 1


def _beyond(density: Density, limits: np.ndarray) -> float:
    """The variance at frequencies outside a box of these half-widths, by quadrature along rays through its faces."""
    dim, ticks = len(limits), (np.arange(8) + 0.5) / 8
    face = np.stack(np.meshgrid([1.0], *[ticks] * (dim - 1)), axis=-1).reshape(-1, dim)
    ends = np.concatenate([np.roll(face, axis, axis=1) for axis in range(dim)]) * limits
    edges = np.concatenate([[0], np.geomspace(0.01, 60, 200)])
    stretch = np.exp((edges[1:] + edges[:-1]) / 2)
    along = density(np.outer((ends**2).sum(axis=1), stretch**2)) @ (stretch**dim * np.diff(edges))
    return float(along.sum() / len(face) * np.prod(limits / math.pi))


def _cosines(domain: Grid, density: Density, reach: float, bandwidth: float) -> TensorFactor:
    widths, modes = _box(domain, reach, bandwidth)
    if modes.prod() > max(8 * domain.size, 1e7):
        raise ExperimentError(
            f"A kernel this rough and this long (it reaches {reach:.3g} mm) needs {domain.dim * modes.prod():.2g} "
            "coefficients on this image. Shorten it, make it smoother, or raise the prior's `tolerance`."
        )

    def axis(width: float, count: float, length: int, spacing: float) -> tuple[AxisBasis, np.ndarray]:
        frequencies = np.arange(count) * math.pi / width
        norms = np.where(frequencies > 0, math.sqrt(2), 1)
        basis = AxisBasis(
            lambda x, n: norms[:n] * np.cos(np.outer(x + reach / 2, frequencies[:n])),
            half_wavelengths(width, int(count)),
            spacing * np.arange(length),
        )
        return basis, frequencies**2

    bases, squares = zip(*map(axis, widths, modes, domain.shape, domain.spacing), strict=True)
    weights = np.sqrt(density(functools.reduce(np.add.outer, squares)) / widths.prod())
    factor = TensorFactor(domain, bases, weights.astype(np.float32), np.eye(domain.dim))
    return replace(factor, left_out=domain.dim * _beyond(density, (modes - 0.5) * math.pi / widths))


def spectral_factor(domain: Grid, density: Density, reach: float, bandwidth: float) -> Factor:
    """Cosines on a padded box, for an isotropic kernel k(r) = (2π)⁻ᵈ ∫ density(|ω|²) exp(i ω·r) dω.

    The box's walls act as mirrors. They stand `reach` / 2 outside the domain, so the covariance errs by about
    k(`reach`) on each face and less within. Frequencies stop at `bandwidth` (rad/mm) or the domain's Nyquist limit.

    A long, rough kernel would need fine modes all over a huge box. It is split at a length `cut` into a smooth part
    on that box and a rough part, which reaches only a few `cut` and so needs little padding.
    """

    def size(cut: float) -> float:
        return _box(domain, reach, 4 / cut)[1].prod() + _box(domain, 5 * cut, bandwidth)[1].prod()

    def smooth_share(squared: np.ndarray) -> np.ndarray:
        x = squared * cut**2 / 2
        return (1 + x) * np.exp(-x)

    cut = min(reach / 5 * 0.8 ** np.arange(1, 40), key=size)
    if size(cut) > 0.6 * _box(domain, reach, bandwidth)[1].prod():
        return _cosines(domain, density, reach, bandwidth)
    smooth = _cosines(domain, lambda squared: density(squared) * smooth_share(squared), reach, 4 / cut)
    rough = _cosines(domain, lambda squared: density(squared) * abs(1 - smooth_share(squared)), 5 * cut, bandwidth)
    return StackedFactor([smooth, rough])
