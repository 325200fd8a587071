"""The landmarks that an experiment names."""

from typing import Any, Literal

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.frames import FLIP
from priorwarp.geometry.image import Space
from priorwarp.geometry.pairs import Pairs
from priorwarp.geometry.points import Points, paired
from priorwarp.plugin.component import Positive, Settings
from priorwarp.plugin.parameters import PointsSource
from priorwarp.warning import warn

_HINT = "Were they placed on this image, and do their files state the right frame?"


def _within(points: Points, space: Space, role: str) -> np.ndarray:
    """The points in the space's working coordinates."""
    if points.are_planar and not space.is_flat_xy:
        raise InputError(f"{points.name}: expected 3 coordinates for each point. Two suit only an axial slice.")
    found, flipped = (space.from_world(points.coordinates @ m)[:, : space.dim] for m in (np.eye(3), FLIP[:3, :3]))
    if (
        height := np.abs(space.from_world(points.coordinates)[:, space.dim :]).max(initial=0)
    ) > 5 * space.grid.spacing.max() and not points.are_planar:
        warn(f"{points.name}: points lie up to {height:.3g} mm off the {role} slice, and are projected onto it.")
    outside, grid = ~space.grid.contains(found), space.grid
    if outside.any():
        hint = "With RAS and LPS swapped, all would lie inside." if grid.contains(flipped).all() else _HINT
        problem = (
            f"{points.name}: {outside.sum()} of {len(found)} points lie outside the {role} image, first "
            f"'{points.labels[outside.argmax()]}'. {hint}"
        )
        # The map is defined only on the fixed image. A partner may well lie beyond the moving one's edge.
        is_off = not grid.parallel(-1, 1, np.add(grid.shape, 2)).contains(found).all()
        if is_off if role == "fixed" else outside.mean() > 0.5:
            raise InputError(problem)
        warn(problem)
    return found


class LandmarkFiles(Settings):
    """Points of the fixed image, and their partners in the moving one."""

    fixed: PointsSource
    moving: PointsSource
    noise: Positive | None = None
    """The standard deviation in mm of each component of a pair's error. By default half a voxel. Where a file gives a
    point a covariance, that holds instead."""
    frame: Literal["lps", "ras", "voxels", "voxels1"] | None = None
    """For files of bare numbers."""

    def pairs(self, fixed: Space, moving: Space | None) -> Pairs:
        """Without a moving image, the partners may lie anywhere in the fixed image's world."""
        from priorwarp.files.points import read_points

        def read(source: Any, space: Space) -> Points:
            return source if isinstance(source, Points) else read_points(source, space, self.frame)

        spaces = fixed, moving or fixed
        sets = paired(*map(read, (self.fixed, self.moving), spaces))
        stated = np.full((2, len(sets[0].labels), fixed.dim, fixed.dim), np.nan)
        for side, (points, space) in enumerate(zip(sets, spaces, strict=True)):
            if points.covariances is not None:
                stated[side] = space.embedding[:3, :-1].T @ points.covariances @ space.embedding[:3, :-1]
        if self.noise:
            usual = np.array([0 * np.eye(fixed.dim), self.noise**2 * np.eye(fixed.dim)])
        else:
            usual = np.array([space.grid.axes @ space.grid.axes.T / 8 for space in spaces])
        # A stated covariance may be singular, and a density needs some width.
        least = (1e-3 * fixed.grid.spacing.min()) ** 2 * np.eye(fixed.dim)
        noises = np.where(np.isnan(stated).all(axis=0), usual[:, None], np.nan_to_num(stated) + least)
        sources = _within(sets[0], fixed, "fixed")
        targets = (
            _within(sets[1], moving, "moving") if moving else fixed.from_world(sets[1].coordinates)[:, : fixed.dim]
        )
        return Pairs(sources, targets, noises[0], noises[1], sets[0].labels)
