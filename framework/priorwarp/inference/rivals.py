"""The search for a better optimum than the one that the coarse levels led to."""

import contextlib
from dataclasses import replace

import numpy as np

from priorwarp.geometry.grid import homogeneous
from priorwarp.inference.agreement import Agreement
from priorwarp.inference.climb import Climb, Fit
from priorwarp.inference.matching import DISPUTED, ROUGH, matches_of
from priorwarp.inference.stage import NoOverlapError

VOXELS = 250_000
"""The search follows the finest level that has no more."""
UNDISPUTED = 0.005
"""If fewer of the blocks match better elsewhere at a first look, there is no second."""
AMBIGUOUS = 0.3
"""If more of the blocks match better elsewhere, there are further starts from afar."""
TAUT = 0.01
"""What the matches' pull costs a rival in `Climb.gain`, until the next level lets it go."""
AFAR = 0.2
"""How far away the other starts lie, as a share of the fixed image's size."""
CLOSE = 0.03
"""Optima that differ by less in `Climb.gain` are tied, and the held one stays."""


def _distance(a: Fit, b: Fit, points: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(a.warp.to_moving(points) - b.warp.to_moving(points), axis=1)))


def _from_afar(climb: Climb, held: Fit, first: Fit, stages: list[tuple[int, float]], points: np.ndarray) -> list[Fit]:
    """The best optimum, if any, that a start either way along each axis finds far from the held one."""
    pyramid, found = climb.model.pyramid, []
    reach, directions = AFAR * pyramid.scales.extent, (pyramid.native.axes / pyramid.native.spacing).T
    for shift in reach * np.concatenate([directions, -directions]):
        start = replace(first, warp=replace(first.warp, pose=first.warp.pose @ homogeneous(np.eye(len(shift)), shift)))
        with contextlib.suppress(NoOverlapError):
            if _distance(one := climb(start, *stages[0]), held, points) > reach / 2:
                found.append(one)
    best = sorted(found, key=lambda one: -one.levels[-1]["log_density"][-1])[:1]
    for stage in stages[1:]:
        best = [climb(one, *stage) for one in best]
    return [one for one in best if _distance(one, held, points) > reach / 2]


def searched(climb: Climb, held: Fit, first: Fit, plan: list[tuple[int, float]]) -> Fit:
    """The likeliest of an estimate and its rivals. `plan` holds the stages that took `first` to it."""
    pyramid, last = climb.model.pyramid, plan[-1][0]
    rough = pyramid.coarse_level(ROUGH)
    is_signed = not Agreement(pyramid.stage(rough, held.warp)).contrasts_differ
    for level in (rough, last):
        matches = matches_of(pyramid, level, first.warp.pose, is_signed)
        if (disputed := matches.disputed(held.warp)) < UNDISPUTED:
            break
    figures, rival = {"disputed": round(disputed, 4), "winner": "coarse levels"}, None
    if disputed > DISPUTED:
        led = first
        for step in plan[-2:]:
            led = climb(led, *step, matches.likelihood())
        if climb.gain(led, held, *plan[-1]) > -TAUT:
            held, figures["winner"] = led, "block matching"
    if disputed > AMBIGUOUS and climb.model.freedom != "none" and not climb.model.start:
        points = matches.blocks.points()[matches.trust > 0]
        for other in _from_afar(climb, held, first, plan[-2:], points):
            gain, figures["rival_mm"] = climb.gain(other, held, *plan[-1]), round(_distance(other, held, points), 1)
            if gain > CLOSE:
                held, other, figures["winner"], gain = other, held, "another start", -gain
                matches = matches_of(pyramid, last, held.warp.pose, is_signed)
            figures["rival_loss"], rival = round(-gain, 4), other.warp
    return replace(held, matches=matches, search=figures, rival=rival)
