"""Line drawings of a model's leading modes: a shape's outline or points, or a grid under a field."""

import math
from typing import Any

import numpy as np

from priorwarp.geometry.image import Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.models.model import StatisticalModel

MODES, DEVIATIONS = 4, 2
_SIZE, _DOTS, _LINES, _STEPS = 280, 1500, 16, 60


def _strokes(reference: Mesh | Space) -> list[np.ndarray]:
    """Rows of point numbers, each row one line. A row that repeats one number is a dot."""
    if isinstance(reference, Mesh):
        if reference.cells.shape[1] == 2:
            return [reference.cells]
        return [np.random.default_rng(0).permutation(len(reference.points))[:_DOTS, None].repeat(2, axis=1)]
    grid = reference.grid
    plane: np.ndarray = np.arange(grid.size).reshape(grid.shape)
    if grid.dim == 3:
        across = int(grid.extent.argmin())
        plane = plane.take(grid.shape[across] // 2, across)
    return [rows[:: math.ceil(len(rows) / _LINES), :: math.ceil(rows.shape[1] / _STEPS)] for rows in (plane, plane.T)]


def mode_pictures(model: StatisticalModel) -> dict[str, Any]:
    """For each leading mode, SVG paths on either side of the mean, seen along the world axis that hides least."""
    strokes, points = _strokes(model.reference), model.points
    used = np.unique(np.concatenate([rows.ravel() for rows in strokes]))
    axes = np.sort(np.argsort(-np.ptp(points[used], axis=0))[:2])
    units = np.eye(min(MODES, model.rank), model.rank)[:, :MODES]
    moved = [model.vectors(sign * DEVIATIONS * unit)[:, used] for unit in units for sign in (-1, 1)]
    flat = (points[used] + np.swapaxes(moved, 1, 2))[..., axes] * [1, -1]
    flat -= flat.min(axis=(0, 1))
    flat *= _SIZE / flat.max()

    def path(places: np.ndarray) -> str:
        lines = (line for rows in strokes for line in places[np.searchsorted(used, rows)])
        return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line) for line in lines)

    width, height = np.ceil(flat.max(axis=(0, 1)))
    names = model.reference.axes if isinstance(model.reference, Mesh) and model.dim == 2 else [0, 1, 2]
    if isinstance(model.reference, Space):
        names = abs(model.reference.frame[:3, :3]).argmax(axis=0).tolist()
    is_dotted = isinstance(model.reference, Mesh) and model.reference.cells.shape[1] != 2
    return {
        "width": width,
        "height": height,
        "stroke": (2 if len(used) > 100 else 5) if is_dotted else 1.1,
        "sides": [("right", "anterior", "superior")[names[axis]] for axis in axes],
        "paths": [(path(less), path(more)) for less, more in zip(flat[::2], flat[1::2], strict=True)],
    }
