from typing import ClassVar

import numpy as np

from priorwarp import (
    DistanceEvaluator,
    Evaluator,
    Gaps,
    InputError,
    Likelihood,
    Positive,
    Residuals,
    Site,
    Stage,
    Surface,
)
from priorwarp.loops import Array

POINTS = 3000
"""On each surface, on the finest level. Each coarser one has half as many."""


class ClosestPoint(Likelihood, Residuals):
    """The distances from each surface to the nearest place on the other.

    Where one surface ends, the rest of the other has no partner and counts for nothing. That part is held for a stage.
    """

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    reads_meshes: ClassVar[bool] = True

    robust: bool = True
    noise: Positive | None = None
    """The scale of the distances, in mm. By default, theirs at the start of each stage."""

    def bind(self, stage: Stage) -> Evaluator:
        return _BothWays(stage, self)


def _used(own: Surface, other: Surface, moved: tuple[Array, Array], stage: Stage) -> tuple[Array, np.ndarray]:
    """The samples of one surface that look for the other, and their shares of the likelihood."""
    count, slack = max(POINTS >> stage.level, 100), 2 * float(stage.fixed.grid.spacing.min())
    chosen, shares, _, is_used = own.partnered(other, count, moved, slack)
    # Bare points leave gaps in which no distance is true, so they only look for cells.
    is_used &= other.has_cells or not own.has_cells
    return own.device.xp.asarray(chosen[is_used]), shares[is_used] / 2


class _BothWays(DistanceEvaluator):
    def __init__(self, stage: Stage, settings: ClosestPoint) -> None:
        super().__init__(stage, settings)
        self.fixed, self.moving = fixed, moving = stage.sources.fixed.refined, stage.sources.moving.refined
        self.site = Site(fixed.points, moving.frame)
        start = stage.positions(self.site)
        self.sent, there = _used(fixed, moving, (start, moving.vertices), stage)
        chosen, back = _used(moving, fixed, (moving.vertices, start), stage)
        self.targets = self.device.asarray(moving.vertices[:, chosen])
        if not there.sum() + back.sum() > 0:
            raise InputError(f"{fixed.name} and {moving.name} do not overlap: each lies beyond the other's edge.")
        self.weigh(stage, np.concatenate([there, back]), settings.noise)

    def gaps(self, positions: Array) -> Gaps:
        there, back = self.moving.nearest(positions[:, self.sent]), self.fixed.nearest(self.targets, positions)
        sent, join = (
            Gaps.of_points(there.distances, self.moving.directions(there), self.sent, self.device),
            self.device.xp.hstack,
        )
        return Gaps(
            join([sent.residuals, back.distances]),
            join([sent.directions, -self.fixed.directions(back, positions)]),
            join([sent.sites, back.vertices]),
            join([sent.weights, back.weights]),
        )
