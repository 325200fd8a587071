"""The factor of a kernel that is a product over the axes."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from priorwarp.factors.tensor import AxisBasis, TensorFactor, half_wavelengths
from priorwarp.geometry.grid import Grid

Correlation = Callable[[np.ndarray, np.ndarray], np.ndarray]


def enough(variances: np.ndarray, tolerance: float) -> int:
    """How many leading terms hold all but `tolerance` of the sum."""
    return min(int(np.searchsorted(np.cumsum(variances), (1 - tolerance) * variances.sum())) + 1, len(variances))


def separable_factor(
    domain: Grid, correlation: Correlation | Sequence[Correlation], variance: float, tolerance: float
) -> TensorFactor:
    """The Karhunen-Loève expansion on a domain's nodes of variance · Π correlation(x_axis, y_axis).

    `correlation`, or one for each axis, takes distances along an axis from its first node, shaped (n, 1) and (m,).
    Between the nodes the eigenvectors are extended by Nyström's formula.
    """

    def axis(length: int, spacing: float, correlation: Correlation) -> tuple[AxisBasis, np.ndarray, float]:
        # Along a long axis, a few nodes for each mode serve as well as all of them.
        for count in itertools.chain((n for n in (256, 1024) if n < length), [length]):
            nodes = np.linspace(0, (length - 1) * spacing, count)
            values, vectors = np.linalg.eigh(correlation(nodes[:, None], nodes))
            values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
            modes = enough(values, tolerance / domain.dim)
            if 2 * modes < count:
                break
        # An eigenvector's sign is arbitrary; fixing it makes θ mean the same on every machine.
        extension = vectors[:, :modes] * np.copysign(math.sqrt(count), vectors[0, :modes]) / values[:modes]
        basis = AxisBasis(
            lambda x, n: correlation(x[:, None], nodes) @ extension[:, :n],
            half_wavelengths(length * spacing, modes),
            spacing * np.arange(length),
        )
        return basis, np.sqrt(values[:modes] / count), values.sum() / count

    correlations = [correlation] * domain.dim if callable(correlation) else correlation
    bases, roots, totals = zip(*map(axis, domain.shape, domain.spacing, correlations), strict=True)
    weights = math.sqrt(variance) * functools.reduce(np.multiply.outer, roots)
    left_out = domain.dim * max(variance * math.prod(totals) - (weights**2).sum(), 0.0)
    return TensorFactor(domain, bases, weights.astype(np.float32), np.eye(domain.dim), left_out, is_expansion=True)
