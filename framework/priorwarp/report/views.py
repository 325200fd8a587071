"""A fitted surface from a few sides: against its target, and coloured by numbers at its vertices."""

from collections.abc import Sequence

import numpy as np

from priorwarp.geometry.mesh import Mesh
from priorwarp.report.cuts import Section, data_url
from priorwarp.report.raster import Seen, rasterised
from priorwarp.report.sections import coloured
from priorwarp.results.fitted import FittedSurface

Colours = Sequence[tuple[int, ...]]

FIT_COLOURS = ((226, 70, 214), (185, 185, 185), (50, 190, 80))
"""The fixed surface in front, the two together, and the moving surface in front."""
_PAPER, _MARGIN, _SHADES = 245, 20, 64
_SIZE, _FLAT_SIZE = (315, 420), (630, 630)
"""The width of a picture, and its greatest height."""
_CAMERAS = {
    0: (("Right", "Left"), ("SP", "SA"), [[0, 1, 0], [0, 0, -1], [-1, 0, 0]]),
    1: (("Anterior", "Posterior"), ("SR", "SL"), [[-1, 0, 0], [0, 0, -1], [0, -1, 0]]),
    2: (("Inferior", "Superior"), ("AR", "AL"), [[-1, 0, 0], [0, -1, 0], [0, 0, 1]]),
}
"""For each world axis: its two ends, the directions at the top and left from each, and right, down and away."""


def _painted(seen: Seen, places: np.ndarray, colours: Colours, canvas: np.ndarray) -> np.ndarray:
    """`places` run along the colours from 0. A pixel is one word of RGBX, from a table of tints and shades."""
    tints = coloured(np.linspace(0, len(colours) - 1, _SHADES), colours)
    table = np.zeros((_SHADES, _SHADES, 4), np.uint8)
    table[..., :3] = tints[:, None] * np.linspace(0, 1, _SHADES)[:, None]
    tint, shade = (
        np.clip(np.nan_to_num(x), 0, 1) * (_SHADES - 1) + 0.5 for x in (places / (len(colours) - 1), seen.light)
    )
    canvas[seen.pixels] = table.view(np.uint32).take(tint.astype(int) * _SHADES + shade.astype(int))
    return canvas


def _overlaid(fixed: Seen, moving: Seen | None, tolerance: float, canvas: np.ndarray) -> np.ndarray:
    """The nearer of the two shows, and turns grey as the other comes within `tolerance` pixels."""
    if moving is None:
        return _painted(fixed, np.ones(1), FIT_COLOURS, canvas)
    depths, lights = np.full((2, len(canvas)), 1e6, np.float32), np.zeros((2, len(canvas)), np.float32)
    for depth, light, seen in zip(depths, lights, (fixed, moving), strict=True):
        depth[seen.pixels], light[seen.pixels] = seen.depth, seen.light
    pixels = np.flatnonzero(lights[0] + lights[1] > 0)
    behind = depths[0][pixels] - depths[1][pixels]
    both = Seen(pixels, behind, np.where(behind > 0, lights[1][pixels], lights[0][pixels]), fixed.values)
    return _painted(both, 1 + behind / tolerance, FIT_COLOURS, canvas)


def views(shown: FittedSurface, painted: dict[str, tuple[np.ndarray, Colours]]) -> tuple[list[Section], float]:
    """Both ends of the two world axes that hide least, or one view of what is flat. All are at one scale.

    Each has the pictures "fitted", "aligned" if there is a moving surface, and one for each of `painted`: places along
    some colours, for each fitted vertex. Also gives the gap in mm at which two surfaces have their full colours.
    """
    meshes: dict[str, Mesh] = {"fitted": shown.fitted}
    if shown.moving is not None:
        meshes |= {"aligned": shown.aligned, "moving": shown.moving}
    middle = shown.fitted.points[0]
    points = {name: np.ascontiguousarray((mesh.points - middle).T, np.float32) for name, mesh in meshes.items()}
    bounds = np.array([[each.min(axis=1), each.max(axis=1)] for each in points.values()]).reshape(-1, 3)
    centre, extent = (bounds.min(axis=0) + bounds.max(axis=0)) / 2, np.maximum(np.ptp(bounds, axis=0), 1e-9)
    is_flat = extent.min() < 1e-4 * extent.max()
    cameras = [_CAMERAS[int(axis)] for axis in np.argsort(extent)[: 1 if is_flat else 2]]
    width, tallest = _FLAT_SIZE if is_flat else _SIZE
    spans = np.max([np.abs(axes)[:2] @ extent for *_, axes in cameras], axis=0)
    scale = float(((np.array([width, tallest]) - 2 * _MARGIN) / spans).min())
    height, gap = int(spans[1] * scale) + 2 * _MARGIN, float(max(0.01 * np.median(extent), 1e-4 * extent.max()))
    values = np.array([places for places, _ in painted.values()], np.float32).reshape(-1, len(shown.fitted.points))

    def paper() -> np.ndarray:
        return np.full(4 * width * height, _PAPER, np.uint8).view(np.uint32)

    found = []
    for names, sides, axes in cameras:
        turn = scale * np.array(axes, np.float32)
        shift = (np.array([width / 2, height / 2, 0], np.float32) - turn @ centre)[:, None]
        passes = {
            name: rasterised(
                turn @ points[name] + shift,
                mesh.cells,
                values if name == "fitted" else points[name][:0],
                (height, width),
            )
            for name, mesh in meshes.items()
        }
        for end in range(1 if is_flat else 2):
            seen = {name: both[end] for name, both in passes.items()}
            moving = seen.pop("moving", None)
            pictures = {name: _overlaid(each, moving, gap * scale, paper()) for name, each in seen.items()}
            for (name, (_, colours)), places in zip(painted.items(), seen["fitted"].values, strict=True):
                pictures[name] = _painted(seen["fitted"], places, colours, paper())
            urls = {
                name: data_url(words.reshape(height, width)[:, :: -1 if end else 1]) for name, words in pictures.items()
            }
            found.append(Section(f"{names[end]} view", sides[end], width, height, urls, ""))
    return found, gap
