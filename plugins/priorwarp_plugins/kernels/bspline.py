import functools
from typing import Self

import numpy as np

from priorwarp import Correlation, Factor, Grid, Matrix, Positive, Scales, resampled_factor

from ._placed import Centred, frame

_MEAN_VARIANCE = 151 / 315


def _cubic(t: np.ndarray) -> np.ndarray:
    outer, inner = np.maximum(2 - abs(t), 0), np.maximum(1 - abs(t), 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


def _correlation(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    knots = (np.floor(u) + offset for offset in range(-1, 3))
    return functools.reduce(np.add, (_cubic(u - n) * _cubic(v - n) for n in knots)) / _MEAN_VARIANCE


class BSpline(Centred):
    """Σ β(u - n) β(u′ - n) over the knots n of a lattice through `centre`, with β the tensor-product cubic B-spline."""

    spacing: Positive
    """Between knots, in mm."""
    amplitude: Positive = 1.0
    """The root of each component's mean variance, in mm."""
    axes: Matrix | None = None
    """The lattice's directions, as rows. By default the fixed image's or, where there is no image, the world's."""

    def resolved(self, scales: Scales) -> Self:
        return super().resolved(scales).replace(axes=self.axes or np.linalg.qr(scales.grid.axes)[0].T.round(12) + 0.0)

    def _frame(self, dim: int) -> np.ndarray:
        return frame(self.axes, dim, "bspline.axes")

    def _lattice(self, x: np.ndarray) -> np.ndarray:
        return (x - self.origin(x.shape[-1])) @ self._frame(x.shape[-1]).T / self.spacing

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        axes = zip(self._lattice(x).T, self._lattice(y).T, strict=True)
        return self.amplitude**2 * functools.reduce(np.multiply, (_correlation(u[:, None], v) for u, v in axes))

    def separable(self, domain: Grid) -> tuple[float, list[Correlation]] | None:
        cosines = self._frame(domain.dim) @ (domain.axes / domain.spacing)
        if not np.allclose(cosines, cosines.round(), atol=1e-5):
            return None
        # The spline is symmetric, so an axis may run either way.
        starts = self._lattice(domain.affine[:-1, -1]) @ cosines.round()

        def along(start: float) -> Correlation:
            return lambda x, y: _correlation(start + x / self.spacing, start + y / self.spacing)

        return self.amplitude**2, list(map(along, starts))

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        if self.separable(domain):
            return super().factor(domain, tolerance)
        return resampled_factor(domain, lambda on: self.factor(on, tolerance), lambda x: x, self._frame(domain.dim).T)
