"""The pose of one surface on another, by iterated closest points from many starts at once."""

import itertools
from collections.abc import Sequence

import numpy as np

from priorwarp.geometry.grid import homogeneous, transformed
from priorwarp.geometry.surface import Surface
from priorwarp.geometry.warp import Warp
from priorwarp.inference.pinning import Pins
from priorwarp.inference.pose import turn_in_degrees
from priorwarp.inference.search import rotations

_ROUNDS = ((40, 5, 6), (100, 6, 2), (250, 6, 1))
"""Points on each surface, iterations, and how many starts go on."""
_PINNED = 0.1
"""What a landmark's miss counts for, beside the surfaces' mean distance."""
TURNED, TURN_MARGIN = 40, 1.3
"""A pose that turns by more degrees than this must fit this many times better than any other."""


def _axes(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Principal axes as the columns of a rotation, the longest last."""
    axes = np.linalg.eigh(np.cov(points.T, aweights=shares, bias=True))[1]
    axes[:, 0] *= np.linalg.det(axes)
    return axes


class _Pair:
    """Poses here take the fixed surface's centred coordinates to the moving one's, and come stacked."""

    def __init__(self, fixed: Surface, moving: Surface, expected: Warp, scale: float) -> None:
        self.surfaces, self.device = (fixed, moving), fixed.device
        self.points = scale * (expected.to_moving(fixed.points) - fixed.centre), moving.points - moving.centre
        self.moved = self.device.asarray(self.points[0].T), None

    def starts(self) -> np.ndarray:
        (fixed, moving), (own, other), dim = self.surfaces, self.points, len(self.surfaces[0].centre)
        before, after, middle = _axes(own, fixed.shares), _axes(other, moving.shares), fixed.shares @ own
        turns = [np.eye(dim), *(after @ turn @ before.T for turn in rotations(dim))]
        centres = [middle]
        if any(each.is_partial or not each.has_cells for each in self.surfaces):
            # One may be a part of the other, which then lies towards an end of it.
            reaches = [np.ptp(points @ axes, axis=0) for points, axes in ((own, before), (other, after))]
            centres += [middle + sign * (reaches[0][-1] - reaches[1][-1]) / 2 * before[:, -1] for sign in (-1, 1)]
        poses = [homogeneous(turn, -turn @ centre) for centre in centres for turn in turns]
        return np.array([moving.frame @ np.linalg.inv(fixed.frame), *poses])

    def _matches(self, poses: np.ndarray, side: int, count: int) -> tuple[np.ndarray, ...]:
        """Samples of one surface, their partners on the other, the unit normals, the distances, and their shares."""
        host, other = self.device.to_host, self.surfaces[1 - side]
        chosen, shares = self.surfaces[side].sample(count)
        maps, own = np.linalg.inv(poses) if side else poses, self.points[side][chosen]
        landed = own @ maps[:, :-1, :-1].mT + maps[:, None, :-1, -1]
        match = other.nearest(self.device.asarray(landed.reshape(-1, own.shape[1]).T), self.moved[1 - side])
        offsets, normals = (
            host(each).T.reshape(landed.shape)
            for each in (match.offsets, other.directions(match, self.moved[1 - side]))
        )
        shares = shares * ~host(other.is_at_rim(match)).reshape(landed.shape[:2])
        if side:
            # Everything is put in the moving surface's coordinates.
            turn = poses[:, :-1, :-1].mT
            return own - offsets @ turn, -offsets @ turn, normals @ turn, shares
        return landed, offsets, normals, shares

    def improved(self, poses: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """After a damped point-to-plane step, and how ill each fitted before it."""
        has_cells = [surface.has_cells for surface in self.surfaces]
        sides = [side for side in (0, 1) if has_cells[1 - side] or not any(has_cells)]
        found = [self._matches(poses, side, count) for side in sides]
        points, offsets, normals, shares = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
        dim, gaps, total = points.shape[2], (offsets * normals).sum(axis=2), shares.sum(axis=1) + 1e-9
        typical = (shares * abs(gaps)).sum(axis=1) / total
        weights = shares / (1 + (gaps / (3 * typical[:, None] + 1e-30)) ** 2)
        pairs = list(itertools.combinations(range(dim), 2))
        skews = np.array([np.outer(*np.eye(dim)[[a, b]]) - np.outer(*np.eye(dim)[[b, a]]) for a, b in pairs])
        slopes = np.concatenate([np.einsum("pna,kab,pnb->pnk", normals, skews, points), normals], axis=2)
        damping = 0.01 * np.diag([(points**2).sum(axis=2).mean() / dim] * len(pairs) + [1] * dim)
        system = (slopes.mT * weights[:, None]) @ slopes + damping * total[:, None, None]
        steps = -np.linalg.solve(system, slopes.mT @ (weights * gaps)[..., None])[..., 0]
        half, change = np.tensordot(steps[:, :-dim], skews, 1) / 2, np.tile(np.eye(dim + 1), (len(poses), 1, 1))
        change[:, :-1, :-1], change[:, :-1, -1] = (
            np.linalg.solve(np.eye(dim) - half, np.eye(dim) + half),
            steps[:, -dim:],
        )
        # Nothing is gained by sliding off the other surface's edge.
        overlap = np.max([part[-1].sum(axis=1) for part in found], axis=0)
        return change @ poses, (typical + 1e-9) / (overlap + 1e-9) ** 2


def surface_pose(
    fixed: Surface,
    moving: Surface,
    expected: Warp,
    pins: Pins | None = None,
    scales: Sequence[float] = (1.0,),
    start: np.ndarray | None = None,
) -> np.ndarray:
    """For the fixed surface under the prior's mean: rigid, after the best of some scalings.

    Landmarks too few to fix the turn help to choose among the poses. With a `start`, there is no search.
    """
    found = []
    for scale in scales:
        pair, scaling = (
            _Pair(fixed, moving, expected, scale),
            homogeneous(scale * np.eye(fixed.space.dim)) @ fixed.frame,
        )
        poses = pair.starts() if start is None else (moving.frame @ start @ np.linalg.inv(fixed.frame))[None]
        for count, iterations, survivors in _ROUNDS:
            for _ in range(iterations):
                poses, misfits = pair.improved(poses, count)
            whole = np.linalg.inv(moving.frame) @ poses @ scaling
            if pins:
                misses = [np.linalg.norm(transformed(pose, pins.sources) - pins.pairs.moving, axis=1) for pose in whole]
                misfits = misfits + _PINNED * np.mean(misses, axis=1)
            misfits = misfits * [TURN_MARGIN if turn_in_degrees(pose) > TURNED else 1 for pose in poses]
            poses = poses[best := np.argsort(misfits, kind="stable")[:survivors]]
        # Points that only look for the other surface would gain by shrinking.
        found.append((misfits[best[0]] / (1 if fixed.has_cells else scale), whole[best[0]]))
    return min(found, key=lambda each: each[0])[1]
