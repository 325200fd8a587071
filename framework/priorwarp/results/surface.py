"""The measurements and the files of a run whose fixed data are a mesh."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.files.images import write_image
from priorwarp.files.meshes import write_mesh
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Image
from priorwarp.geometry.surface import Surface
from priorwarp.geometry.warp import Warp
from priorwarp.inference.exploring import Exploration
from priorwarp.inference.model import Model
from priorwarp.results.fitted import FittedSurface
from priorwarp.results.segmentation import segmented, volume
from priorwarp.warning import Doubt, warn

_MEASURED = {"before": 500, "aligned": 500, "after": 30_000}
"""The most vertices of each surface at which distances are measured."""
MOST_FLIPPED, MOST_STRETCH = 0.005, 1.5


def _gaps(model: Model, warp: Warp, count: int) -> tuple[float, float, float]:
    """The mean and the largest distance that has a partner, both ways, and the share of the fixed surface that has."""
    sources, slack = model.pyramid.sources.on_host, 2 * model.pyramid.finest.min()
    fixed, moving = sources.fixed.refined, sources.moving.refined
    moved = fixed.device.asarray((warp.to_moving(fixed.points) - moving.centre).T), moving.vertices
    ways = [fixed.partnered(moving, count, moved, slack), moving.partnered(fixed, count, moved[::-1], slack)]
    matched = float(ways[0][1] @ ways[0][3])
    ways = [ways[fixed.has_cells]] if fixed.has_cells != moving.has_cells else ways
    kept = [(gaps, shares * (is_true | ~is_true.any())) for _, shares, gaps, is_true in ways]
    mean = np.mean([np.average(gaps, weights=shares) for gaps, shares in kept])
    return float(mean), float(max(gaps[shares > 0].max() for gaps, shares in kept)), matched


def _flipped(fixed: Surface, aligned: np.ndarray, fitted: np.ndarray) -> int:
    """Cells that the deformation turns by more than a right angle."""
    if fixed.cells.shape[1] != fixed.points.shape[1]:
        return 0
    before, after = (fixed.normals(fixed.device.asarray((p - p[0]).T)) for p in (aligned, fitted))
    count = int(((before * after).sum(axis=0) < 0).sum())
    if count > MOST_FLIPPED * len(fixed.cells) and fixed.points.shape[1] == 3:
        warn(Doubt(f"The fit turns {count} of {len(fixed.cells)} triangles over. The velocity transform avoids folds."))
    return count


def fitted_surface(model: Model, warp: Warp, explored: Exploration | None) -> tuple[FittedSurface, dict[str, Any]]:
    """With its figures for the summary."""
    sources, device, spread = model.pyramid.sources.on_host, warp.device, explored.vertex_spread if explored else None
    fixed, space = sources.fixed, sources.spaces[1] or sources.spaces[0]
    places = {
        "before": fixed.points,
        "aligned": transformed(warp.pose, fixed.points),
        "after": warp.to_moving(fixed.points),
    }
    aligned, fitted = (
        replace(fixed.mesh, points=transformed(space.embedding, places[name]), name=f"the {name} mesh")
        for name in ("aligned", "after")
    )
    figures: dict[str, Any] = dict.fromkeys(("mean_mm", "hausdorff_mm", "matched", "volume_mm3"))
    figures["flipped"] = _flipped(fixed, places["aligned"], places["after"])
    if (stretch := np.linalg.cond(warp.pose[:-1, :-1])) > MOST_STRETCH:
        warn(Doubt(f"The pose stretches the mesh {stretch:.2g} times more one way than another. Is a part extra?"))
    shown = FittedSurface(fixed.mesh, aligned, fitted, None, None, spread)
    if sources.given[1] is None:
        return shown, figures
    if model.segmenter and isinstance(image := sources.given[1], Image):
        figures["volume_mm3"] = volume(fixed, places["after"])
        return segmented(shown, fixed, image, warp, explored.draws if explored else None), figures
    moving = sources.moving
    poses = {"before": np.eye(len(warp.pose)), "aligned": warp.pose}
    warps = {name: Warp.of_pose(pose, warp.control, device) for name, pose in poses.items()} | {"after": warp}
    gaps = {name: _gaps(model, each, _MEASURED[name if model.prior else "after"]) for name, each in warps.items()}
    figures["mean_mm"], figures["hausdorff_mm"] = ({name: found[n] for name, found in gaps.items()} for n in (0, 1))
    figures["matched"] = gaps["after"][2]
    distances = device.to_host(moving.nearest(device.asarray((places["after"] - moving.centre).T)).distances)
    return replace(shown, moving=moving.mesh, distances=distances), figures


def write_surface(folder: Path, shown: FittedSurface) -> None:
    values = {"uncertainty": shown.spread, "distance": shown.distances}
    given = {name: array for name, array in values.items() if array is not None}
    corners = shown.fitted.cells.shape[1]
    for suffix in (".ply", ".vtk" if corners == 4 else ".vtp"):
        # PLY holds triangles or bare points, and nothing else.
        mesh = shown.fitted if suffix != ".ply" or corners == 3 else replace(shown.fitted, cells=np.zeros((0, 0), int))
        write_mesh(mesh, folder / f"fitted{suffix}", values=given)
    for name, image in (("labels", shown.labels), ("probability", shown.probability)):
        if image is not None:
            write_image(image, folder / f"{name}.nii.gz")
