import itertools
import math
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pydantic

from priorwarp import Curvature, Evaluator, IntensityEvaluator, Likelihood, Separable, Stage
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, lift, real

FLOOR = 1e-4
"""Added to a window's fixed variance, in units of the image's squared range, so that flat windows count for little."""
LOCAL_TRUST, SAME_TRUST, GLOBAL_TRUST = 0.25, 0.8, 0.99
"""γ in the formula of `NCC`."""
GLOBAL_SHARE = 0.25
"""What a voxel counts for in the global window. At full weight the map fits the noise."""
NOISE_FLOOR = 2.5
"""Where the contrast is known, the floor is at least this many times the variance of the noise."""


class NCC(Likelihood):
    """In each window, the fixed values are a straight-line function of the warped ones, plus noise of unknown size.

    A window of n voxels with correlation ρ gains -(n / 2γ) log(1 - γρ²) over unrelated images. With γ = 1 that is
    the profile likelihood; a smaller γ keeps a few near-perfect windows from dominating. Local windows overlap, and
    share each voxel out among themselves.
    """

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    is_portable: ClassVar[bool] = True

    window: Annotated[int, pydantic.Field(ge=2)] | Literal["global"] | None = None
    """The window's width in voxels of each level, or "global" for one window over the whole image. By default 6, or 4
    for different contrasts, where a straight line holds over less."""
    contrast: Literal["same", "different"] | None = None
    """Whether the images show tissues alike. It is learnt if the prior is. Once it is known, windows that are flat
    beside the noise count for less, and with the same contrast, close matches count for more."""

    def learnt(self, contrasts_differ: bool) -> Self:
        return self.replace(contrast=self.contrast or ("different" if contrasts_differ else "same"))

    def bind(self, stage: Stage) -> Evaluator:
        if self.window == "global":
            return _Correlation(stage, self.window, GLOBAL_TRUST, GLOBAL_SHARE)
        contrast = None if stage.is_aligning else self.contrast
        width = self.window or (4 if contrast == "different" else 6)
        found = _Correlation(stage, width, SAME_TRUST if contrast == "same" else LOCAL_TRUST, 1.0)
        if contrast:
            found.allow_for_noise()
        return found


def _windows(length: int, width: int | str) -> np.ndarray:
    """Each voxel's share of each window along an axis. Windows lie half a width apart, so the shares add up to one."""
    if isinstance(width, str) or length <= width:
        return np.ones((1, length))
    starts = np.arange(-1, math.ceil(2 * length / width))[:, None] * width / 2
    voxels = np.arange(length)
    return np.maximum(np.minimum(starts + width, voxels + 1) - np.maximum(starts, voxels), 0) / 2


@Loop
def _products(i: Whole, j: Whole, k: Whole, fixed: Volume, warped: Volume, weight: Volume, out: Channels) -> None:
    weighted = weight[i, j, k] * warped[i, j, k]
    out[0, i, j, k] = weighted
    out[1, i, j, k] = weighted * warped[i, j, k]
    out[2, i, j, k] = weighted * fixed[i, j, k]


@Loop
def _gains(i: Whole, j: Whole, k: Whole, fixed: Channels, sums: Channels, trust: Real, out: Volume) -> None:
    """A window's gain. Its sums of m, m² and f m are replaced by the gain's derivatives with respect to them."""
    n, mean_f, variance_f = fixed[0, i, j, k], fixed[1, i, j, k], fixed[2, i, j, k]
    gain, by_sum, by_square, by_product = real(0), real(0), real(0), real(0)
    if n > real(0):
        mean = sums[0, i, j, k] / n
        spread = sums[1, i, j, k] / n - mean * mean
        variance = max(spread, fixed[3, i, j, k])
        covariance = sums[2, i, j, k] / n - mean * mean_f
        ratio = covariance / (variance * variance_f)
        unexplained = max(real(1) - trust * ratio * covariance, real(1) - trust)
        gain = real(-0.5) * n * np.log(unexplained) / trust
        by_product = ratio / unexplained
        by_square = real(-0.5) * by_product * covariance / variance if spread == variance else real(0)
        by_sum = -by_product * mean_f - real(2) * by_square * mean
    out[i, j, k] = gain
    sums[0, i, j, k], sums[1, i, j, k], sums[2, i, j, k] = by_sum, by_square, by_product


@Loop
def _derivative(
    i: Whole, j: Whole, k: Whole, fixed: Volume, warped: Volume, weight: Volume, by: Channels, out: Volume
) -> None:
    total = by[0, i, j, k] + real(2) * warped[i, j, k] * by[1, i, j, k] + fixed[i, j, k] * by[2, i, j, k]
    out[i, j, k] = weight[i, j, k] * total


class _Correlation(IntensityEvaluator):
    def __init__(self, stage: Stage, width: int | str, trust: float, share: float) -> None:
        device, xp, values = stage.device, stage.device.xp, stage.fixed.values
        self.trust = trust
        matrices = [_windows(n, width) for n in values.shape]
        everywhere = Separable(matrices, device)
        overlap = stage.overlap * share
        weighted, count = overlap * values, everywhere.apply(overlap)
        mean = everywhere.apply(weighted) / xp.maximum(count, 1e-6)
        variance = everywhere.apply(weighted * values) / xp.maximum(count, 1e-6) - mean**2
        # Where the fixed image is flat, no map gains anything. Dropping those windows skips a masked background.
        count *= (variance > FLOOR / 100) & (count > 1e-3)
        super().__init__(stage, overlap * (everywhere.adjoint(count) > 0))
        matrices = [matrix[:, part] for matrix, part in zip(matrices, self.crop, strict=True)]
        used = [np.flatnonzero(matrix.any(axis=1)) for matrix in matrices]
        kept = tuple(slice(rows[0], rows[-1] + 1) for rows in used)
        self.windows = Separable([matrix[rows] for matrix, rows in zip(matrices, kept, strict=True)], device)
        spread = xp.abs(variance[kept])
        # The warped variance gets a lower bound instead. Under an added floor, a map would gain by drawing in contrast.
        self.statistics = xp.stack([count[kept], mean[kept], spread + FLOOR, xp.minimum(0.02 * spread, FLOOR) + 1e-6])

    def allow_for_noise(self) -> None:
        """The noise is the lower quartile of what the windows leave unexplained as the stage begins."""
        variance = self.statistics[2]
        left = (variance * (1 - self._fits(self.warped())[-1]))[self.statistics[0] > 0]
        if left.size:
            variance += max(NOISE_FLOOR * float(self.device.xp.quantile(left, 0.25)) - FLOOR, 0)

    def _launch(self, loop: Loop, *arrays: Array) -> None:
        self.device.launch(loop, box(self.grid.shape), *(lift(array, self.grid.dim) for array in arrays))

    def _sums(self, warped: Array) -> Array:
        products = self.device.empty((3, *warped.shape))
        self._launch(_products, self.fixed, warped, self.weight, products)
        return self.windows.apply(products)

    def _gain(self, sums: Array) -> float:
        """The score. It leaves the derivatives in `sums`."""
        gains, dim = self.device.empty(sums.shape[1:]), self.grid.dim
        self.device.launch(
            _gains, box(gains.shape), lift(self.statistics, dim), lift(sums, dim), self.trust, lift(gains, dim)
        )
        return self.device.total(gains)

    def score(self, warped: Array) -> float:
        return self._gain(self._sums(warped))

    def score_gradient(self, warped: Array) -> tuple[float, Array]:
        sums, derivative = self._sums(warped), self.device.empty(warped.shape)
        score = self._gain(sums)
        self._launch(_derivative, self.fixed, warped, self.weight, self.windows.adjoint(sums), derivative)
        return score, derivative

    def _fits(self, warped: Array) -> tuple[Array, Array, Array, Array]:
        """Each window's warped mean, its variance without and with the bound, and its squared correlation."""
        xp = self.device.xp
        n, mean_f, variance_f, floor = self.statistics
        mean, square, product = self._sums(warped) / xp.maximum(n, 1e-6)
        spread = xp.abs(square - mean**2)
        variance = xp.maximum(spread, floor)
        return mean, spread, variance, xp.minimum((product - mean * mean_f) ** 2 / (variance * variance_f), 1)

    def score_curvature(self, warped: Array) -> Curvature:
        xp, n = self.device.xp, self.statistics[0]
        mean, spread, variance, squared = self._fits(warped)
        precision = (n > 0) * squared / ((1 - self.trust * squared) * variance)
        statistics = xp.maximum(n, 1e-6), mean, variance, variance - spread, precision
        return _WindowCurvature(self.windows, self.weight, warped, statistics)


class _WindowCurvature(Curvature):
    """Each window resists a change of its values, save for the part that a new offset and gain would absorb.

    So H = Σ precision · W^½ (I - P) W^½ over the windows, with P the projection on a constant and the warped values.
    """

    def __init__(self, windows: Separable, weight: Array, warped: Array, statistics: tuple[Array, ...]) -> None:
        self.windows, self.weight, self.warped = windows, weight, warped
        self.count, self.mean, self.variance, self.raised, self.precision = statistics
        # Every second window along an axis, or every third if the width is odd, shares no voxel with the others.
        self.periods = [int((matrix > 0).sum(axis=0).max()) for matrix in windows.matrices]
        self.noise_shape = (math.prod(self.periods), *warped.shape)

    def _line(
        self, windows: Separable, weighted: Array, pick: tuple[slice, ...], factor: Array | float
    ) -> tuple[Array, Array]:
        """For some windows, the offset and (times `factor`) the gain that fit values which come already weighted."""
        count, mean = self.count[pick], self.mean[pick]
        level = windows.apply(weighted) / count
        gain = factor * (windows.apply(weighted * self.warped) / count - level * mean) / self.variance[pick]
        return level - gain * mean, gain

    def _fitted(self, windows: Separable, line: tuple[Array, Array], scale: Array) -> Array:
        return windows.adjoint(scale * line[0]) + self.warped * windows.adjoint(scale * line[1])

    def apply(self, direction: Array) -> Array:
        line = self._line(self.windows, self.weight * direction, (), 1.0)
        own = direction * self.windows.adjoint(self.precision)
        return self.weight * (own - self._fitted(self.windows, line, self.precision))

    def root(self, noise: Array) -> Array:
        device, total = self.windows.device, self.windows.device.zeros(self.warped.shape)
        for firsts, white in zip(itertools.product(*map(range, self.periods)), noise, strict=True):
            pick = tuple(slice(first, None, period) for first, period in zip(firsts, self.periods, strict=True))
            matrices = [matrix[part] for matrix, part in zip(self.windows.matrices, pick, strict=True)]
            tiles, roots = Separable(matrices, device), Separable([np.sqrt(matrix) for matrix in matrices], device)
            scale, weighted = device.xp.sqrt(self.precision[pick]), device.xp.sqrt(self.weight) * white
            # The floor leaves P short of a projection. This factor makes (I - factor P)² = I - P all the same.
            line = self._line(roots, weighted, pick, 1 / (1 + device.xp.sqrt(self.raised[pick] / self.variance[pick])))
            total += weighted * roots.adjoint(scale) - self.weight * self._fitted(tiles, line, scale)
        return total
