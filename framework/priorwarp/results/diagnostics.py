"""Measurements of a fitted map, for the summary."""

from typing import Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import interpolation
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.pairs import Pairs
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.stage import NoOverlapError, Stage
from priorwarp.loops import Array
from priorwarp.warning import Doubt, warn

_PROBES = 200_000


def _similarity(stage: Stage) -> tuple[float | None, float]:
    """The intensities' correlation over the overlap, and the share of the usable fixed voxels in it."""
    device, fixed = stage.device, stage.fixed
    if stage.spaces[1] is None or stage.sources.has_mesh:
        return None, 0.0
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
    squares = (mix(warp.control.axes, warp.displacement, device) ** 2).sum(axis=0)
    if pyramid.sources.has_mesh:
        squares = device.to_host(interpolation(warp.control, pyramid.sources.fixed.points, device).apply(squares[None]))
    sizes = {"deformation_mm": {"rms": float(squares.mean()) ** 0.5, "max": float(squares.max()) ** 0.5}}
    if pyramid.sources.has_mesh:
        return sizes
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
        warn(Doubt(f"The map folds in {folded} voxel(s), where it has no inverse. The velocity transform avoids that."))
    return {
        "correlation": {name: values[0] for name, values in similarity.items()},
        "overlap": similarity["after"][1],
        "folded_voxels": folded,
        "jacobian": {"min": float(jacobian.min()), "max": float(jacobian.max())},
        **sizes,
        "inverse_residual_mm": _round_trip(warp, pyramid),
    }


def landmark_misses(warp: Warp, pairs: Pairs) -> dict[str, Any]:
    """How far in mm each landmark lands from its partner. These were fitted, so it is no measure of accuracy."""
    stages = {
        "before": pairs.fixed,
        "aligned": transformed(warp.pose, pairs.fixed),
        "after": warp.to_moving(pairs.fixed),
    }
    misses = {name: np.linalg.norm(points - pairs.moving, axis=1) for name, points in stages.items()}
    residuals = stages["after"] - pairs.moving
    scores = np.sqrt(np.einsum("na,nab,nb->n", residuals, np.linalg.inv(pairs.noise(warp.pose)), residuals))
    # A wrong pair can be fitted all the same, and then shows only in how far the pose alone leaves it.
    far = misses["aligned"] > 5 * max(np.median(misses["aligned"]), 0.75 * warp.control.spacing.min())
    if (doubtful := np.flatnonzero(far | (scores > 5) & (misses["after"] > warp.control.spacing.min() / 2))).size:
        worst = doubtful[misses["aligned"][doubtful].argmax()]
        warn(
            Doubt(
                f"{doubtful.size} landmark pair(s) disagree with the rest of the data. '{pairs.labels[worst]}' is "
                f"{misses['aligned'][worst]:.3g} mm from its partner after the pose, and {misses['after'][worst]:.3g} "
                "mm at the end. Check how they were placed and paired, and their `noise`."
            )
        )
    return {
        "mean_mm": {name: float(values.mean()) for name, values in misses.items()},
        "labels": list(pairs.labels),
        "after_mm": misses["after"].round(4).tolist(),
    }
