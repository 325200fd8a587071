import math
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import (
    ExperimentError,
    Noise,
    OneOrMore,
    Positive,
    RegionEvaluator,
    RegionLikelihood,
    Vector,
    Velocities,
    for_dimension,
)

_FLOOR = 1e-3
"""As a share of the velocities' size, the noise that is added to what fits leave, so that exact fields have some."""


class RegionalAffine(RegionLikelihood):
    """In each region, each subject's velocity is M (x - c, 1) plus Gaussian noise, with c the domain's centroid.

    The entries of M are Gaussian and integrated out. A voxel counts for its share of an independent residual.
    """

    noise: Positive | None = None
    """The standard deviation in mm of each component of a residual. By default it is inferred."""
    smoothness: OneOrMore[pydantic.NonNegativeFloat] | None = None
    """The distance in mm between independent residuals, for all axes or for each. By default it is measured."""
    deformation: Annotated[float, pydantic.Field(ge=1e-6, le=1e3)] = 0.1
    """The standard deviation of the entries that turn, scale and shear: 0.1 is a stretch of 10%."""
    translation: Positive | None = None
    """That of the translation at c, in mm. By default a tenth of the domain's side, or more if the velocities are."""
    mean_rotation: OneOrMore[float] | None = None
    """In degrees: about each axis, or one angle in 2-D."""
    mean_scaling: OneOrMore[Positive] = (1.0,)
    """One factor, or one for each axis."""
    mean_translation: Vector | None = None
    """At c, in mm."""

    def suited(self, cohort: Velocities) -> "RegionalAffine":
        side = (len(cohort.values) * cohort.grid.spacing.prod()) ** (1 / cohort.grid.dim)
        # Under a prior no wider than the noise, tiny regions would cost nothing.
        widest = max(side / 10, 3 * math.sqrt(_squares(cohort.values) / cohort.values.size))
        return self.replace(
            smoothness=self.smoothness or tuple(float(f"{length:.4g}") for length in cohort.smoothness),
            translation=self.translation or float(f"{widest:.4g}"),
        )

    def mean(self, dim: int) -> np.ndarray:
        """Of M, shaped (dim, dim + 1)."""
        count = 3 if dim == 3 else 1
        if len(angles := self.mean_rotation or (0.0,) * count) != count:
            raise ExperimentError(f"likelihood.mean_rotation: expected {count} in {dim}-D, found {len(angles)} angles.")
        turn = np.cross(np.eye(3), np.radians((0, 0, *angles)[-3:]))[:dim, :dim]
        stretch = np.diag(np.log(_per_axis(self.mean_scaling, dim, "mean_scaling")))
        shift = for_dimension(self.mean_translation or (0,) * dim, dim, "likelihood.mean_translation")
        return np.column_stack([turn + stretch, shift])

    def bind_cohort(self, cohort: Velocities) -> RegionEvaluator:
        return _Regression(self.suited(cohort), cohort)


def _squares(values: np.ndarray) -> float:
    return float(np.einsum("nsd,nsd->", values, values, dtype=float))


def _per_axis(values: tuple[float, ...] | None, dim: int, key: str) -> np.ndarray:
    assert values
    return for_dimension(values * dim if len(values) == 1 else values, dim, f"likelihood.{key}")


def log_marginal(statistics: np.ndarray, constants: np.ndarray) -> float:
    """tr(Bᵀ A⁻¹ B) / 2s² - (m / 2) log(|A| / |s² I|) + toll, with A = XᵀX + s² I = L D Lᵀ and B = XᵀV.

    The constants are s² and the toll.
    """
    variance, last = constants[0], len(statistics) - 1
    m = statistics.shape[1] - len(statistics)
    # A 2-D design has three columns. It is treated as if a fourth, of zeros, followed.
    fourth = 1.0 if last == 3 else 0.0
    b0, b1, b2, b3 = statistics[0], statistics[1], statistics[2], statistics[last]
    d0 = b0[m] + variance
    l10, l20, l30 = b1[m] / d0, b2[m] / d0, fourth * b3[m] / d0
    d1 = max(b1[m + 1] - l10 * l10 * d0, 0.0) + variance
    l21, l31 = (b2[m + 1] - l20 * l10 * d0) / d1, (fourth * b3[m + 1] - l30 * l10 * d0) / d1
    d2 = max(b2[m + 2] - l20 * l20 * d0 - l21 * l21 * d1, 0.0) + variance
    l32 = (fourth * b3[m + 2] - l30 * l20 * d0 - l31 * l21 * d1) / d2
    d3 = max(fourth * b3[m + last] - l30 * l30 * d0 - l31 * l31 * d1 - l32 * l32 * d2, 0.0) + variance
    e0 = e1 = e2 = e3 = 0.0
    for c in range(m):
        y0 = b0[c]
        y1 = b1[c] - l10 * y0
        y2 = b2[c] - l20 * y0 - l21 * y1
        y3 = fourth * b3[c] - l30 * y0 - l31 * y1 - l32 * y2
        e0, e1, e2, e3 = e0 + y0 * y0, e1 + y1 * y1, e2 + y2 * y2, e3 + y3 * y3
    explained = e0 / d0 + e1 / d1 + e2 / d2 + e3 / d3
    return constants[1] + 0.5 * (explained / variance - m * math.log(d0 * d1 * d2 * d3 / variance**4))


class _Regression(RegionEvaluator):
    """The design's columns carry the prior's standard deviations, so that their coefficients are white."""

    log_marginal = staticmethod(log_marginal)

    def __init__(self, model: RegionalAffine, cohort: Velocities) -> None:
        grid, points = cohort.grid, cohort.points
        finest = grid.spacing if cohort.resolution is None else cohort.resolution
        lengths = np.maximum(_per_axis(model.smoothness, grid.dim, "smoothness"), finest)
        self.share = model.weight * (independent := float((grid.spacing / lengths).prod()))
        # A fit's variance follows the correlation's integral, which along a smooth axis is twice its slopes' width.
        self.widening = float(np.minimum(2, (lengths / finest) ** 2).prod())
        # A region's cycle may lie at any of its voxels, so the links' prior favours small regions ever more on finer
        # grids, where the likelihood no longer grows to resist it. This counts only the independent places.
        self.toll = math.log(min(independent, 1))
        self.mean, self.spreads = model.mean(grid.dim), np.array([model.deformation] * grid.dim + [model.translation])
        rows = np.column_stack([points - points.mean(axis=0), np.ones(len(points))])
        values = cohort.values - (rows @ self.mean.T).astype(np.float32)[:, None] if self.mean.any() else cohort.values
        self.design, self.values = rows * self.spreads, values.reshape(len(rows), -1)
        self.squares = _squares(values) + cohort.lost * self.values.size
        self.level = model.noise or math.sqrt(self.squares / self.values.size) / 4 or self.spreads[-1]
        if model.noise is None:
            self.noise = Noise(self.level, 3.0, 2 * self.share * self.values.size)
            self.squares += self.values.size * (4 * _FLOOR * self.level) ** 2

    def constants(self, log_factor: float) -> np.ndarray:
        return np.array([(self.level * math.exp(log_factor)) ** 2 / self.share, self.toll])

    def common(self, log_factor: float) -> float:
        variance = (self.level * math.exp(log_factor)) ** 2
        return -0.5 * self.share * (self.values.size * math.log(2 * math.pi * variance) + self.squares / variance)

    def transform(self, voxels: np.ndarray, log_factor: float) -> tuple[np.ndarray, np.ndarray]:
        variance, size = self.constants(log_factor)[0], len(self.spreads)
        products, gram = np.hsplit(self.statistics(voxels), [-size])
        inverse = np.linalg.inv(gram + variance * np.eye(size))
        means = (inverse @ products).T.reshape(-1, size - 1, size) * self.spreads + self.mean
        recentred = np.eye(size)
        recentred[:, -1] = self.design[voxels].mean(axis=0) / self.spreads
        scaled = self.spreads[:, None] * recentred
        return means @ recentred, self.widening * variance * scaled.T @ inverse @ scaled
