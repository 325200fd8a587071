from typing import ClassVar

from priorwarp import Curvature, DiagonalCurvature, Evaluator, IntensityEvaluator, Likelihood, Positive, Stage, warn
from priorwarp.loops import Array

_LEAST_NOISE = 0.01
"""An estimate of the noise is at least this share of the fixed image's range."""


class SSD(Likelihood):
    """exp(-Σ (fixed - warped)² / 2 noise²), for images with the same intensities."""

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})

    noise: Positive | None = None
    """A standard deviation, in the images' units. By default, the residuals' at the start of each stage."""

    def bind(self, stage: Stage) -> Evaluator:
        return _Squares(stage, self.noise)


class _Squares(IntensityEvaluator):
    def __init__(self, stage: Stage, noise: float | None) -> None:
        super().__init__(stage)
        # Each image was standardised by itself; this puts the fixed one on the moving one's scale.
        fixed, moving = stage.fixed, stage.moving
        gain, offset = fixed.scale / moving.scale, (fixed.offset - moving.offset) / moving.scale
        if not 0.5 < gain < 2 or abs(offset) > 0.5:
            warn("The images' ranges of intensity differ widely, and ssd takes them as equal. Try ncc or mi.")
        self.target = self.fixed * gain + offset
        if noise is None:
            # Only edges inform the map, so their residuals set the noise. An empty background would make it seem small.
            xp, residual = self.device.xp, self.target - self.warped()
            edges = self.weight * sum(
                xp.diff(self.fixed, axis=a, append=self.fixed.take([-1], a)) ** 2 for a in range(residual.ndim)
            )
            variance = self.device.dot(edges * residual, residual) / max(self.device.total(edges), 1e-30)
            variance = max(variance, (_LEAST_NOISE * gain) ** 2)
        else:
            variance = (noise / moving.scale) ** 2
        self.precision = self.weight / variance

    def score(self, warped: Array) -> float:
        return self.score_gradient(warped)[0]

    def score_gradient(self, warped: Array) -> tuple[float, Array]:
        residual = self.target - warped
        derivative = self.precision * residual
        return -0.5 * self.device.dot(derivative, residual), derivative

    def score_curvature(self, warped: Array) -> Curvature:
        return DiagonalCurvature(self.precision)
