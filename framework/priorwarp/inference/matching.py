"""Block matching: for each small block of the fixed image, every shift within reach is tried.

It finds motion that is too large or too abrupt for a coarse level to lead to, such as an organ's that slides along a
wall. What it finds is only a proposal, for the posterior to judge.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from priorwarp.compute.linear import blur
from priorwarp.compute.sampling import lattice
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.agreement import texture
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Evaluator, Likelihood, Site
from priorwarp.loops import Array

VOXELS = 120_000
"""The images are shrunk to no more."""
ROUGH = 150_000
"""The finest level with no more voxels serves for a first look at a pair."""
SIDE = 3
"""A block's, in voxels. Shifts are tried in groups of the same shape."""
GROUPS = 3
"""How many groups of shifts lie on either side of the pose, along the finest axis."""
SHARING = {2: 2.0, 3: 0.9}
"""A block's score is a Gaussian mean over its neighbours', with this standard deviation in blocks."""
CHANCE, SURE = 0.15, 0.45
"""A match counts for nothing at the first score, and fully from the second."""
MARGIN = 0.05
"""A match disputes an estimate if it scores this much more, over two voxels away."""
DISPUTED = 0.05
"""If more of the blocks do, the matches are worth following."""
PULL = 4.0
"""The weight of a match that is followed."""


def _blocks(values: Array, first: tuple[int, ...], counts: np.ndarray) -> Array:
    """Shaped (*counts, voxels of a block)."""
    dim, part = values.ndim, values[tuple(slice(a, a + SIDE * n) for a, n in zip(first, counts, strict=True))]
    split = part.reshape(*itertools.chain(*((n, SIDE) for n in counts)))
    return split.transpose(*range(0, 2 * dim, 2), *range(1, 2 * dim, 2)).reshape(*counts, -1)


@dataclass(frozen=True, eq=False)
class Matches:
    """For each block, the best shift in each group and its score, which is about a correlation. All are on the host."""

    blocks: Grid
    frame: np.ndarray
    """From the moving world to the indices in which positions and shifts are given."""
    centres: np.ndarray
    """The blocks' own positions, shaped (dim, *blocks.shape)."""
    shifts: np.ndarray
    """Shaped (groups, dim, *blocks.shape)."""
    scores: np.ndarray

    @classmethod
    def of(cls, stage: Stage, is_signed: bool) -> "Matches":
        """About the stage's pose. Unless `is_signed`, a block also matches its negative."""
        device, xp, spacing = stage.device, stage.device.xp, stage.fixed.grid.spacing.min()
        while (stage.fixed.grid.extent / np.maximum(spacing, stage.fixed.grid.spacing)).prod() > VOXELS:
            spacing *= 1.02
        fixed, moving, pose = stage.fixed, stage.moving, stage.warp.pose
        grid = fixed.grid.resized(np.ceil(fixed.grid.extent / np.maximum(spacing, fixed.grid.spacing) - 1e-6))
        groups = np.maximum(np.round(GROUPS * grid.spacing.min() / grid.spacing), 1).astype(int)
        counts, reach = -(-np.array(grid.shape) // SIDE), groups * SIDE + SIDE // 2
        sides = (fixed, np.eye(grid.dim + 1), 0 * reach), (moving, pose, reach)
        textures = []
        for layer, matrix, margin in sides:
            cover = grid.parallel(-margin, 1, counts * SIDE + 2 * margin)
            positions = lattice(cover.shape, layer.grid.inverse @ matrix @ cover.affine, device)
            values, present = (linear_at(each, positions, device) for each in (layer.values, layer.present))
            textures.append(texture(values, present, device))
        within = list(np.ndindex((SIDE,) * grid.dim))
        ours = _blocks(textures[0], within[0], counts)[..., None] / len(within)
        theirs = xp.stack([_blocks(textures[1], first, counts + 2 * groups) for first in within], axis=-2)
        firsts = [n for n in np.ndindex(tuple(2 * groups + 1)) if np.linalg.norm((n - groups) / (groups + 0.4)) <= 1]
        sharing = blur(tuple(counts), SHARING[grid.dim], device)

        def best(first: tuple[int, ...]) -> tuple[Array, Array]:
            products = theirs[tuple(slice(a, a + n) for a, n in zip(first, counts, strict=True))] @ ours
            products = device.asarray(xp.moveaxis(products[..., 0], -1, 0))
            scores = sharing.apply(products if is_signed else abs(products))
            return device.to_host(scores.max(axis=0)), device.to_host(scores.argmax(axis=0))

        parts = device.in_parts(lambda part: list(map(best, firsts[part])), len(firsts), len(firsts) * theirs.size)
        scores, places = map(np.array, zip(*itertools.chain(*parts), strict=True))
        corners = (SIDE * np.array(firsts) - reach).reshape(-1, grid.dim, *(1,) * grid.dim)
        shifts = np.moveaxis(np.array(within, np.int8)[places], -1, 1) + corners.astype(np.int8)
        blocks = grid.parallel((SIDE - 1) / 2, SIDE, counts)
        centres = np.moveaxis(grid.to_index(blocks.points()), -1, 0).astype(np.float32)
        return cls(blocks, grid.inverse @ np.linalg.inv(pose), centres, shifts, scores)

    @property
    def trust(self) -> np.ndarray:
        return np.clip((self.scores.max(axis=0) - CHANCE) / (SURE - CHANCE), 0, 1)

    def offsets(self, warp: Warp) -> np.ndarray:
        """From where a map takes each block to each of its matches."""
        return self.shifts - (warp.device.to_host(warp.on(self.blocks, self.frame)) - self.centres)

    def disputed(self, warp: Warp, margin: float = MARGIN) -> float:
        """The share of the trusted blocks that score this much more away from where a map takes them."""
        is_near = abs(self.offsets(warp)).max(axis=1) <= 2
        losses = self.scores.max(axis=0) - (self.scores * is_near).max(axis=0)
        return float((self.trust * (losses > margin)).sum() / (self.trust.sum() or math.inf))

    def likelihood(self) -> Likelihood:
        """One that draws each block towards its best match, unless its neighbours hold it far off."""
        return _Pull(matches=self, weight=PULL)


def matches_of(pyramid: Pyramid, level: int, pose: np.ndarray, is_signed: bool) -> Matches:
    """They are kept with the pyramid, since learning and fitting both ask."""
    if (key := (level, pose.tobytes(), is_signed)) not in pyramid.matches:
        stage = pyramid.stage(level, Warp.of_pose(pose, pyramid.native, pyramid.device))
        pyramid.matches[key] = Matches.of(stage, is_signed)
    return pyramid.matches[key]


class _Pull(Likelihood):
    is_portable: ClassVar[bool] = True
    matches: Annotated[Matches, pydantic.SkipValidation]

    def bind(self, stage: Stage) -> Evaluator:
        return _Springs(self.matches, stage.device)


class _Springs(Evaluator):
    """Student's t, with a scale of a voxel."""

    def __init__(self, matches: Matches, device: Device) -> None:
        best = np.take_along_axis(matches.shifts, matches.scores.argmax(axis=0)[None, None], 0)[0]
        self.site, self.device = Site(matches.blocks, matches.frame), device
        self.targets, self.trust = device.asarray(matches.centres + best), device.asarray(matches.trust)

    def log_density(self, positions: Array) -> float:
        return self.gradient(positions)[0]

    def gradient(self, positions: Array) -> tuple[float, Array]:
        misses = self.targets - positions
        stretch = 1 + (misses**2).sum(axis=0) / 4
        return -2 * self.device.dot(self.trust, self.device.xp.log(stretch)), misses * (self.trust / stretch)
