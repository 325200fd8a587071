"""Points and their covariances under a run's map."""

from dataclasses import replace

import numpy as np

from priorwarp.geometry.points import Points
from priorwarp.results.stored import Run


def _derivatives(run: Run, points: np.ndarray) -> np.ndarray:
    """The map's Jacobian matrices (n, 3, 3) in RAS, at points of the fixed space. In 2-D, heights are unchanged."""
    dim, step = run.fixed.dim, run.control.spacing.min() / 4
    at, derivatives = run.fixed.from_world(points)[:, :dim], np.tile(np.eye(3), (len(points), 1, 1))
    with run.started() as warp:
        for axis, shift in enumerate(step * np.eye(dim)):
            derivatives[:, :dim, axis] = (warp.to_moving(at + shift) - warp.to_moving(at - shift)) / (2 * step)
    return run.moving.frame[:3, :3] @ derivatives @ run.fixed.frame[:3, :3].T


def carry_points(run: Run, points: Points, to: str) -> Points:
    """A covariance C becomes J C Jᵀ, with J the derivative of the map at its point."""
    carried, covariances = run.carry_points(points, to).coordinates, points.covariances
    if covariances is not None:
        linear = _derivatives(run, points.coordinates) if to == "moving" else np.linalg.pinv(_derivatives(run, carried))
        covariances = linear @ covariances @ linear.mT
    columns = 2 if points.are_planar and run.spaces(to)[1].is_flat_xy else 3
    return replace(points, coordinates=carried[:, :columns], are_planar=False, covariances=covariances)
