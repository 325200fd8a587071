"""What a registration's report shows on each cut."""

from collections.abc import Sequence

import numpy as np

from priorwarp.geometry.grid import Grid
from priorwarp.geometry.warp import Warp
from priorwarp.inference.pyramid import Pyramid
from priorwarp.loops import Array
from priorwarp.report.cuts import FOLD_COLOUR, Section, bright_centre, cuts, grid_lines

JACOBIAN_COLOURS = ((33, 102, 172), (146, 197, 222), (247, 247, 247), (244, 165, 130), (178, 24, 43))
"""For a quarter, a half, one, two and four times the volume."""
SPREAD_COLOURS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))


def coloured(places: np.ndarray, colours: Sequence[tuple[int, ...]]) -> np.ndarray:
    """From places along a list of colours, counted from 0, to RGB."""
    return np.stack([np.interp(places, range(len(colours)), channel) for channel in zip(*colours, strict=True)], -1)


def spread_levels(spreads: np.ndarray) -> np.ndarray:
    """A value for each of the colours, in equal ratios, that spans the typical spreads."""
    low, high = np.quantile(spreads, [0.03, 0.97]) + 1e-6
    return np.geomspace(min(low, high / 2), 1.5 * high, len(SPREAD_COLOURS))


def on_scale(spreads: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.interp(np.log(spreads + 1e-12), np.log(levels), range(len(levels))).astype(np.float32)


def _matching_window(fixed: np.ndarray, moving: np.ndarray, both: np.ndarray) -> tuple[float, float]:
    """The gain and offset that give the moving values the fixed ones' mean and spread, if the contrasts are alike."""
    a, b = fixed[both > 0.5], moving[both > 0.5]
    if a.size < 2 or min(a.std(), b.std()) < 1e-6 or np.corrcoef(a, b)[0, 1] < 0.7:
        return 1.0, 0.0
    return a.std() / b.std(), a.mean() - b.mean() * a.std() / b.std()


def _jacobian_picture(determinants: np.ndarray, grey: np.ndarray) -> np.ndarray:
    rgb = coloured(np.log2(np.maximum(determinants, 1e-3)) + 2, JACOBIAN_COLOURS)
    rgb *= 0.75 + grey[..., None] / 1020
    rgb[determinants <= 0] = FOLD_COLOUR
    return rgb


def sections(
    warp: Warp, pyramid: Pyramid, jacobian: Array, spread: np.ndarray | None, mismatch: tuple[Grid, Array] | None = None
) -> list[Section]:
    """`spread` is on the control grid, as places among its colours. `mismatch` runs from 0 to 1."""
    (fixed, moving), grid, device = pyramid.originals, pyramid.native, warp.device
    still, aligned = (Warp.of_pose(pose, grid, device) for pose in (np.eye(grid.dim + 1), warp.pose))
    deformation, found = Warp(still.pose, warp.control, warp.displacement, device), []
    for cut in cuts(pyramid, bright_centre(pyramid, warp)):
        values, present = cut.shown(still, fixed)
        views = {
            "before": cut.shown(still, moving),
            "aligned": cut.shown(aligned, moving),
            "after": cut.shown(warp, moving),
        }
        gain, offset = _matching_window(values, views["after"][0], present * views["after"][1])
        target = 255 * np.clip(values, 0, 1) * present
        greys = {name: 255 * np.clip(gain * v + offset, 0, 1) * there for name, (v, there) in views.items()}
        pictures = {}
        for name, grey in greys.items():
            # What only one image has is no mismatch, so it is dimmed.
            shade = 0.3 + 0.7 * present * views[name][1]
            pictures[name] = np.dstack([target, grey, target]) * shade[..., None]
        determinants = cut.through(still, grid, jacobian) / np.linalg.det(warp.pose)
        pictures |= {
            "fixed": target,
            "warped": greys["after"],
            "under_grid": 0.7 * (greys["aligned"] if pyramid.spaces[1] else target),
            "jacobian": _jacobian_picture(determinants, target),
        }
        if mismatch:
            share = np.clip(1.2 * cut.through(still, *mismatch) - 0.2, 0, 0.7)[..., None]
            pictures["mismatch"] = (1 - share) * target[..., None] + share * [255, 30, 30]
        if spread is not None:
            places = cut.through(still, warp.control, device.asarray(spread))
            pictures["uncertainty"] = 0.65 * coloured(places, SPREAD_COLOURS) + 0.35 * target[..., None]
        found.append(cut.section(pictures, grid_lines(cut, deformation)))
    return found
