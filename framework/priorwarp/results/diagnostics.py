"""Measurements of a fitted map, for the summary."""

from typing import Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.stage import NoOverlapError, Stage
from priorwarp.loops import Array
from priorwarp.warning import warn

_PROBES = 200_000


def _similarity(stage: Stage) -> tuple[float | None, float]:
    """The intensities' correlation over the overlap, and the share of the usable fixed voxels in it."""
    device, fixed = stage.device, stage.fixed
    try:
        weight = stage.overlap
    except NoOverlapError:
        return None, 0.0
    warped = linear_at(stage.moving.values, stage.warp.on(fixed.grid, stage.moving.grid.inverse), device)
    total = device.total(weight)
    a, b = (values - device.dot(weight, values) / total for values in (fixed.values, warped))
    spread = (device.dot(weight * a, a) * device.dot(weight * b, b)) ** 0.5
    return round(device.dot(weight * a, b) / spread, 4) if spread > 0 else None, round(
        total / stage.share / fixed.usable, 4
    )


def _round_trip(warp: Warp, pyramid: Pyramid) -> float:
    """The largest distance in mm between a point and its image's preimage, over a fixed scatter of points."""
    grid = pyramid.native
    points = grid.to_world(np.random.default_rng(0).uniform(0, np.array(grid.shape) - 1, (2000, grid.dim)))
    return float(np.linalg.norm(warp.to_fixed(warp.to_moving(points)) - points, axis=1).max())


def diagnose(warp: Warp, pyramid: Pyramid, jacobian: Array) -> dict[str, Any]:
    device, grid = warp.device, pyramid.native
    level = next(
        n for n in range(pyramid.coarsest + 1) if n == pyramid.coarsest or pyramid.layers(n)[0].grid.size <= _PROBES
    )
    stages = {
        "before": Warp.of_pose(np.eye(grid.dim + 1), grid, device),
        "aligned": Warp.of_pose(warp.pose, grid, device),
        "after": warp,
    }
    similarity = {name: _similarity(pyramid.stage(level, estimate)) for name, estimate in stages.items()}
    folded = int((~(jacobian > 0)).sum())
    if folded:
        warn(f"The map folds in {folded} voxel(s), where it has no inverse. The velocity transform avoids that.")
    squares = (mix(warp.control.axes, warp.displacement, device) ** 2).sum(axis=0)
    return {
        "correlation": {name: values[0] for name, values in similarity.items()},
        "overlap": similarity["after"][1],
        "folded_voxels": folded,
        "jacobian": {"min": float(jacobian.min()), "max": float(jacobian.max())},
        "deformation_mm": {"rms": float(squares.mean()) ** 0.5, "max": float(squares.max()) ** 0.5},
        "inverse_residual_mm": _round_trip(warp, pyramid),
    }
