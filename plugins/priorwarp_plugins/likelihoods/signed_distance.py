from typing import ClassVar, Literal

import numpy as np

from priorwarp import (
    DistanceEvaluator,
    Evaluator,
    Gaps,
    InputError,
    Likelihood,
    Mesh,
    Positive,
    Residuals,
    Site,
    Stage,
    Surface,
)
from priorwarp.loops import Array

POINTS = 4000
"""On the finest level. Each coarser one has half as many."""
BAND = 1.0
"""The distance images are compared within this many voxels of the fixed surface. Farther out, no map matches them."""


class SignedDistance(Likelihood, Residuals):
    """D_moving(φ(x)) ~ N(D_fixed(x), noise²), where D is the distance to a closed surface, and negative within it."""

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    is_portable: ClassVar[bool] = True
    reads_meshes: ClassVar[bool] = True

    at: Literal["band", "vertices"] = "band"
    """Where x lies: in a band about the fixed surface, or on it, where D_fixed is zero."""
    noise: Positive | None = None
    """In mm. By default, the residuals' at the start of each stage."""

    def bind(self, stage: Stage) -> Evaluator:
        for given, surface in zip(stage.sources.given, (stage.sources.fixed, stage.sources.moving), strict=True):
            if not surface.is_closed:
                cause = f"is open at {surface.rim.sum()} vertices" if surface.rim.any() else "encloses nothing"
                cause += "" if isinstance(given, Mesh) else ", where its image or its mask ends"
                raise InputError(
                    f"{surface.name} {cause}, and signed_distance needs an inside. Use the likelihood closest_point."
                )
        return _Differences(stage, self)


def _signed(surface: Surface, points: Array) -> tuple[Array, Array]:
    """The distance and its gradient. Both are exact: no distance image is interpolated."""
    match, signs = surface.nearest(points), 1 - 2 * surface.device.asarray(surface.encloses(points))
    return signs * match.distances, signs * surface.directions(match)


class _Differences(DistanceEvaluator):
    def __init__(self, stage: Stage, settings: SignedDistance) -> None:
        super().__init__(stage, settings)
        fixed, self.moving, device = stage.sources.fixed.refined, stage.sources.moving, self.device
        chosen, shares = fixed.sample(max(POINTS >> stage.level, 100))
        points, self.expected = fixed.points[chosen], device.zeros((len(chosen),))
        if settings.at == "band":
            reach = BAND * stage.fixed.grid.spacing.min() / 2**stage.level
            points = points + np.random.default_rng(0).uniform(-reach, reach, points.shape)
            self.expected = _signed(fixed, device.asarray((points - fixed.centre).T))[0]
        self.site = Site(points, self.moving.frame)
        self.weigh(stage, shares, settings.noise)

    def gaps(self, positions: Array) -> Gaps:
        distances, directions = _signed(self.moving, positions)
        return Gaps.of_points(distances - self.expected, directions, self.device.xp.arange(len(distances)), self.device)
