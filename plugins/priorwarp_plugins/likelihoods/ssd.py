import copy
import math
from typing import ClassVar

from priorwarp import (
    Curvature,
    DiagonalCurvature,
    Evaluator,
    IntensityEvaluator,
    Likelihood,
    Noise,
    Positive,
    Residuals,
    Stage,
    warn,
)
from priorwarp.loops import Array

_LEAST_NOISE = 0.01
"""An estimate of the noise is at least this share of the fixed image's range."""
_SPREAD = 0.5
"""Of the logarithm of a noise level that was not given."""


class SSD(Likelihood, Residuals):
    """exp(-Σ (fixed - warped)² / 2 noise²), for images with the same intensities."""

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    is_portable: ClassVar[bool] = True

    noise: Positive | None = None
    """A standard deviation, in the images' units. By default, the residuals' at the start of each stage."""

    def bind(self, stage: Stage) -> Evaluator:
        return _Squares(stage, self)


class _Squares(IntensityEvaluator):
    def __init__(self, stage: Stage, settings: SSD) -> None:
        super().__init__(stage)
        # Each image was standardised by itself; this puts the fixed one on the moving one's scale.
        fixed, moving = stage.fixed, stage.moving
        gain, offset = fixed.scale / moving.scale, (fixed.offset - moving.offset) / moving.scale
        if not 0.5 < gain < 2 or abs(offset) > 0.5:
            warn("The images' ranges of intensity differ widely, and ssd takes them as equal. Try ncc or mi.")
        self.target, self.settings, self.log_factor = self.fixed * gain + offset, settings, 0.0
        self.count, spread = self.device.total(self.weight), settings.noise_spread
        if settings.noise is None:
            squares = (self.target - self.warped()) ** 2
            self.variance = max(self._edge_variance(squares), (_LEAST_NOISE * gain) ** 2)
            # As many voxels count towards the noise as make that estimate the likeliest.
            self.count = self.device.dot(self._trust(squares), squares) / self.variance
            spread = _SPREAD if spread is None else spread
        else:
            self.variance = (settings.noise / moving.scale) ** 2
        if spread:
            self.noise = Noise(math.sqrt(self.variance) * moving.scale, spread, 2 * self.count)

    def _edge_variance(self, squares: Array) -> float:
        """Only edges inform the map, so their residuals set the noise. An empty background would make it seem small."""
        device, values = self.device, self.fixed
        edges = self.weight * sum(
            device.xp.diff(values, axis=a, append=values.take([-1], a)) ** 2 for a in range(values.ndim)
        )
        total = max(device.total(edges), 1e-30)
        variance = device.dot(edges, squares) / total
        for _ in range(10 * self.settings.robust):
            variance = (
                device.dot(edges * self.settings.costs(squares / (variance + 1e-12), 1, device)[1], squares) / total
            )
        return variance

    def _trust(self, squares: Array) -> Array:
        return self.weight * self.settings.costs(squares / self.variance, 1, self.device)[1]

    def with_noise(self, log_factor: float) -> Evaluator:
        other = copy.copy(self)
        other.variance, other.log_factor = self.variance * math.exp(2 * log_factor), log_factor
        return other

    def score(self, warped: Array) -> float:
        return self.score_gradient(warped)[0]

    def score_gradient(self, warped: Array) -> tuple[float, Array]:
        residual = self.target - warped
        derivative = residual * (1 / self.variance)
        if self.settings.robust:
            costs, trust = self.settings.costs(residual * derivative, 1, self.device)
            derivative *= trust
        derivative *= self.weight
        squares = self.device.dot(derivative, residual)
        self.noise_slope = squares - self.count
        cost = self.device.dot(self.weight, costs) if self.settings.robust else squares
        return -0.5 * cost - self.count * self.log_factor, derivative

    def score_curvature(self, warped: Array) -> Curvature:
        return DiagonalCurvature(self._trust((self.target - warped) ** 2) / self.variance)
