"""A surface that was fitted to an image, on planes through that image."""

from dataclasses import replace

import numpy as np

from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.warp import Warp
from priorwarp.interfaces.backend import Device
from priorwarp.report.cuts import Cut, Section, planes
from priorwarp.report.sections import coloured
from priorwarp.results.fitted import FittedSurface

PROBABILITY_COLOURS = ((49, 54, 149), (116, 173, 209), (255, 255, 191), (244, 109, 67), (165, 0, 38))
"""For none, a quarter, a half, three quarters and certainty."""
_WHITE = 200
"""Dim enough for the outline to show on it."""


def outline(cut: Cut, space: Space, mesh: Mesh) -> str:
    """Where a mesh meets a plane, as an SVG path in pixels. Of a contour or a cloud in 3-D, the vertices near it."""
    index = cut.grid.to_index(space.from_world(mesh.points)[:, : space.dim])
    xy, height = index[:, cut.axes[::-1]] + 0.5, np.delete(index, cut.axes, axis=1).sum(axis=1)
    if space.dim == 2 and mesh.cells.shape[1] == 2:
        strokes = xy[mesh.cells]
    elif space.dim == 3 and mesh.cells.shape[1] == 3:
        edges = np.stack([mesh.cells, np.roll(mesh.cells, 1, axis=1)], axis=-1)
        above = (height > 0)[edges]
        # A triangle has no crossing edge or two, so that neighbours in this list pair up.
        first, last = edges[above[..., 0] != above[..., 1]].T
        share = height[first] / (height[first] - height[last])
        strokes = xy[first] + share[:, None] * (xy[last] - xy[first])
    else:
        strokes = xy[abs(height) <= 0.5][:, None] + [[-1, 0], [1, 0]]
    return "M%.1f,%.1f %.1f,%.1f" * (strokes.size // 4) % tuple(strokes.ravel().tolist())


def _box(space: Space, points: np.ndarray) -> tuple[slice, ...]:
    """The voxels in a cube around some points, or all of them if the points miss the image."""
    index, grid = space.grid.to_index(space.from_world(points)[:, : space.dim]), space.grid
    middle, reach = (index.min(axis=0) + index.max(axis=0)) / 2, 0.7 * (np.ptp(index, axis=0) * grid.spacing).max()
    low, high = (np.clip(middle + sign * (reach / grid.spacing + 2), 0, grid.shape).astype(int) for sign in (-1, 1))
    return tuple(map(slice, low, high)) if (high - low).min() > 1 else (slice(None),) * space.dim


def outlined(shown: FittedSurface, image: Image, device: Device) -> list[tuple[Section, Section]]:
    """For each plane, a section with the aligned mesh's outline and one with the fitted mesh's."""
    box = _box(image.space, np.vstack([shown.aligned.points, shown.fitted.points]))
    grid = image.space.grid.cropped(box)
    still, values = Warp.of_pose(np.eye(grid.dim + 1), grid, device), image.values[box].astype(np.float32)
    known = values.ravel()[:: values.size // 100_000 + 1]
    low, high = np.quantile(known[np.isfinite(known)], [0.005, 0.995]) if np.isfinite(known).any() else (0, 1)
    layers = {"image": _WHITE * np.clip(np.nan_to_num((values - low) / (high - low or 1)), 0, 1)}
    if shown.probability is not None:
        layers["probability"] = shown.probability.values[box]
    layers = {name: device.asarray(np.ascontiguousarray(each, np.float32)) for name, each in layers.items()}
    centre = (np.array(grid.shape) - 1) // 2
    if shown.labels is not None and len(inside := np.argwhere(shown.labels.values[box])):
        centre = inside[((inside - inside.mean(axis=0)) ** 2).sum(axis=1).argmin()]
    found = []
    for cut in planes(image.space.holding(grid), centre):
        pictures = {name: cut.through(still, grid, each) for name, each in layers.items()}
        if "probability" in pictures:
            chance = pictures["probability"]
            cover = 0.8 * np.clip(20 * chance, 0, 1)[..., None]
            tint = coloured(chance * (len(PROBABILITY_COLOURS) - 1), PROBABILITY_COLOURS)
            pictures["probability"] = cover * tint + (1 - cover) * pictures["image"][..., None]
        section = cut.section(pictures, outline(cut, image.space, shown.fitted))
        found.append((replace(section, lines=outline(cut, image.space, shown.aligned)), section))
    return found
