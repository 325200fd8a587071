"""One surface of a cohort, registered to each of them."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from priorwarp.geometry.grid import homogeneous, transformed
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.procrustes import procrustes
from priorwarp.geometry.surface import Surface
from priorwarp.geometry.warp import Warp
from priorwarp.inference.icp import surface_pose
from priorwarp.inference.pose import TURNED, turn_in_degrees
from priorwarp.inference.sources import size_of, space_around
from priorwarp.interfaces.backend import Device
from priorwarp.progress import Advance
from priorwarp.training.scans import Scan
from priorwarp.warning import log, warn

POOR = 0.03
"""A mean distance of this share of the shape's size, after registration, is worth a warning."""
ALIKE = 0.08
"""Shapes whose vertices differ by less than this share of the size need no turn to explain it."""
_TAUBIN = (0.5, -0.53) * 10


def _smoothed(mesh: Mesh) -> Mesh:
    """Without the voxels' steps, which every instance would inherit. Taubin's filter keeps the volume."""
    points, starts, ends = mesh.points.copy(), mesh.cells.ravel(), np.roll(mesh.cells, 1, axis=1).ravel()
    starts, ends = np.append(starts, ends), np.append(ends, starts)
    for share in _TAUBIN:
        around = np.column_stack([np.bincount(starts, axis[ends]) for axis in points.T]) / np.bincount(starts)[:, None]
        points += share * (around - points)
    return replace(mesh, points=points)


def typical(scans: Sequence[Scan]) -> Scan:
    """The one whose extents along its principal axes are nearest to the cohort's medians."""
    extents = np.log([np.linalg.eigvalsh(np.cov(scan.points.T)).clip(1e-12) for scan in scans])
    return scans[int(np.linalg.norm(extents - np.median(extents, axis=0), axis=1).argmin())]


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """For steps whose own messages would mean nothing to someone who is training."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _turn(reference: np.ndarray, matched: np.ndarray) -> tuple[float, float]:
    """By how many degrees the best rigid pose turns, and the root mean square of what that leaves."""
    pose = procrustes(reference, matched)
    return turn_in_degrees(pose), float(np.sqrt(((transformed(pose, reference) - matched) ** 2).sum(axis=1).mean()))


def _upright(reference: Mesh, target: Mesh, dim: int, device: Device) -> Mesh:
    """The reference laid on the target, with no search for a turn."""
    space = space_around(reference, dim == 2)
    fixed, moving = Surface(reference, space, device), Surface(target, space, device)
    still = Warp.of_pose(np.eye(dim + 1), space.grid, device)
    pose = surface_pose(fixed, moving, still, start=homogeneous(np.eye(dim), moving.centre - fixed.centre))
    return replace(reference, points=transformed(pose, fixed.points))


def _matched(reference: Mesh, scan: Scan, device: Device) -> tuple[np.ndarray, list[str]]:
    """The reference's vertices on a scan's surface, and what is doubtful about them."""
    from priorwarp.runner import register

    dim, size = scan.space.dim, size_of(reference, scan.space.dim)

    def fitted(mesh: Mesh, alignment: str = "affine") -> tuple[np.ndarray, float, float, float]:
        run = register(mesh, scan.mesh, threads=1, alignment=alignment)
        points = run.to_moving(mesh.points)[:, :dim]
        return points, run.summary["surface"]["mean_mm"]["after"], *_turn(reference.points[:, :dim], points)

    points, gap, degrees, change = fitted(reference)
    if degrees > TURNED:
        # A nearly symmetric shape matches best at some turn by chance. What lies around it is not so symmetric.
        other = fitted(_upright(reference, scan.mesh, dim, device), alignment="none")
        if other[1] < POOR * size and other[2] < TURNED and other[3] < max(1.5 * change, ALIKE * size):
            points, gap, degrees, change = other
    doubts = {
        f"matches only when turned by {degrees:.0f}°. Is its header right, and is it the same side?": degrees > TURNED,
        f"stays {gap:.2g} mm away on average. Is it the same structure?": gap > POOR * size,
    }
    return points, [text for text, holds in doubts.items() if holds]


def corresponded(chosen: Scan, scans: Sequence[Scan], device: Device, advance: Advance) -> np.ndarray:
    """The chosen scan's vertices on each scan's surface: (scans, n, dim), in their working coordinates."""
    reference = _smoothed(chosen.mesh) if chosen.is_outline else chosen.mesh
    with silence():
        found = device.apart(lambda number, _: _matched(reference, scans[number], device), len(scans), advance)
    for scan, (_, doubts) in zip(scans, found, strict=True):
        for text in doubts:
            warn(f"Against the structure in {chosen.name}, that in {scan.name} {text}")
    return np.array([points for points, _ in found])
