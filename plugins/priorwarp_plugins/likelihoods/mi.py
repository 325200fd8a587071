from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from priorwarp import Curvature, DiagonalCurvature, Evaluator, IntensityEvaluator, Likelihood, Stage
from priorwarp.loops import Array, Loop, Real, Sums, Volume, Whole, accumulate, box, inline, lift, real, whole

INDEPENDENT = 0.25
"""What a voxel counts for. Neighbours repeat each other, and at full weight the map fits their noise."""


class MI(Likelihood):
    """exp(n/4 · mutual information) over the n voxels that overlap, for images of different contrasts.

    The joint histogram puts each fixed value in one bin, and spreads each warped value by a cubic B-spline.
    """

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    is_portable: ClassVar[bool] = True

    bins: Annotated[int, pydantic.Field(ge=8, le=256)] = 32
    """For each image. Levels with few voxels use fewer."""

    def bind(self, stage: Stage) -> Evaluator:
        return _Information(stage, self.bins)


@inline
def _spline(warped: Real, low: Real, per_bin: Real, bins: Any) -> Any:
    """The first of the four bins that a value touches, and how far it lies past the second."""
    place = min(max((warped - low) * per_bin, real(0)), real(bins - 3) - real(1e-3))
    first = whole(place) if place > real(0) else whole(0)
    return first, place - real(first)


@Loop
def _count(
    i: Whole, j: Whole, k: Whole, rows: Volume, warped: Volume, weight: Volume, low: Real, per_bin: Real, tables: Sums
) -> None:
    """Each plane has its own table, so that planes can be counted at once."""
    share = weight[i, j, k] / real(6)
    if share > real(0):
        row = whole(rows[i, j, k])
        first, t = _spline(warped[i, j, k], low, per_bin, tables.shape[2])
        s = real(1) - t
        accumulate(tables, (i, row, first), np.float64(share * s * s * s))
        accumulate(tables, (i, row, first + 1), np.float64(share * (real(4) - real(3) * t * t * (real(1) + s))))
        accumulate(tables, (i, row, first + 2), np.float64(share * (real(4) - real(3) * s * s * (real(1) + t))))
        accumulate(tables, (i, row, first + 3), np.float64(share * t * t * t))


@Loop
def _slope(
    i: Whole,
    j: Whole,
    k: Whole,
    rows: Volume,
    warped: Volume,
    weight: Volume,
    low: Real,
    per_bin: Real,
    rises: Volume,
    out: Volume,
) -> None:
    """The derivative of the spline through a table's row, from the rises between its entries."""
    row = whole(rows[i, j, k])
    first, t = _spline(warped[i, j, k], low, per_bin, rises.shape[2] + 1)
    s = real(1) - t
    ends = real(0.5) * (s * s * rises[0, row, first] + t * t * rises[0, row, first + 2])
    out[i, j, k] = weight[i, j, k] * per_bin * (ends + (real(0.5) + s * t) * rises[0, row, first + 1])


class _Information(IntensityEvaluator):
    def __init__(self, stage: Stage, bins: int) -> None:
        super().__init__(stage)
        xp = self.device.xp
        self.bins = int(np.clip((self.device.total(self.weight) / 8) ** 0.5, 8, bins))
        self.weight = self.weight * INDEPENDENT
        self.rows = xp.clip(xp.floor(self.fixed * (self.bins - 1) + 0.5), 0, self.bins - 1)
        # The bins span every moving value, so that none is cut off and the gradient is exact.
        self.low, high = float(stage.moving.values.min()), float(stage.moving.values.max())
        self.per_bin = (self.bins - 3) / max(high - self.low, 1e-6) * 0.999

    def _arguments(self, warped: Array) -> tuple[Any, ...]:
        return *(lift(array, warped.ndim) for array in (self.rows, warped, self.weight)), self.low, self.per_bin

    def _histogram(self, warped: Array) -> tuple[Array, Array]:
        """The joint counts, and the log of their ratio to those of independent images."""
        xp = self.device.xp
        tables = xp.zeros((len(warped), self.bins, self.bins), dtype=np.float64)
        self.device.launch(_count, box(warped.shape), *self._arguments(warped), tables)
        joint = tables.sum(axis=0) + 1e-3
        return joint, xp.log(joint * joint.sum() / (joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)))

    def _derivative(self, warped: Array, log_ratio: Array) -> Array:
        rises, out = self.device.asarray(self.device.xp.diff(log_ratio)[None]), self.device.empty(warped.shape)
        self.device.launch(_slope, box(warped.shape), *self._arguments(warped), rises, lift(out, out.ndim))
        return out

    def score(self, warped: Array) -> float:
        joint, log_ratio = self._histogram(warped)
        return float((joint * log_ratio).sum())

    def score_gradient(self, warped: Array) -> tuple[float, Array]:
        joint, log_ratio = self._histogram(warped)
        return float((joint * log_ratio).sum()), self._derivative(warped, log_ratio)

    def score_curvature(self, warped: Array) -> Curvature:
        """For each fixed bin, the mean second derivative of minus the log ratio along its row."""
        xp = self.device.xp
        joint, log_ratio = self._histogram(warped)
        information = (xp.diff(joint) * xp.diff(log_ratio)).sum(axis=1) / joint.sum(axis=1) * self.per_bin**2
        return DiagonalCurvature(
            self.weight * self.device.asarray(xp.maximum(information, 0))[self.rows.astype(np.int32)]
        )
