"""Orthographic pictures of meshes, by a depth buffer. One pass gives the views from both ends of an axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_FACES = [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]
_LAMP = np.array([-0.3, -0.4, -0.866], np.float32)
"""Towards the light, which is above the viewer's left shoulder."""
_NONE = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Seen:
    """The pixels that a mesh covers, and what each shows."""

    pixels: np.ndarray
    """Numbered row by row."""
    depth: np.ndarray
    """In pixels, growing away from the viewer."""
    light: np.ndarray
    values: np.ndarray
    """(quantities, pixels), interpolated between the vertices."""


def _counted(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each number i repeated counts[i] times, and a count from 0 within each of those runs."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)


def _ends(pixels: np.ndarray, depth: np.ndarray, owners: np.ndarray, size: int) -> Sequence[tuple[np.ndarray, ...]]:
    """From either end: the pixels that are covered, and the depth and owner of the nearest fragment in each."""
    found, levels = [], (depth * 256).astype(np.int64) << 32
    for keys in (levels, -levels):
        buffer = np.full(size, _NONE)
        np.minimum.at(buffer, pixels, keys | owners)
        covered = np.flatnonzero(buffer != _NONE)
        nearest = buffer[covered]
        found.append((covered, (nearest >> 32).astype(np.float32) / 256, nearest & 0xFFFFFFFF))
    return found


def _holding_pixels(places: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The triangles whose box holds a pixel's centre. On a fine mesh these are few."""
    for axis in (0, 1):
        a, b, c = np.ceil(places[axis]).astype(np.int16).take(cells.T)
        cells = cells.compress((a != b) | (a != c), axis=0)
    return cells


def _triangles(places: np.ndarray, cells: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> list[Seen]:
    corners = _holding_pixels(places, cells).T
    origin, second, third = (places.take(corner, axis=1) for corner in corners)
    u, v = second - origin, third - origin
    normals = u[[1, 2, 0]] * v[[2, 0, 1]] - u[[2, 0, 1]] * v[[1, 2, 0]]
    is_edge_on = abs(normals[2]) < 1e-6
    area = np.where(is_edge_on, 1, normals[2])

    ys = np.array([origin[1], second[1], third[1]])
    top = np.ceil(ys.min(axis=0))
    owners, steps = _counted(np.where(is_edge_on, 0, np.ceil(ys.max(axis=0)) - top).astype(int))
    y = top[owners] + steps.astype(np.float32)
    left, right = np.full((2, len(y)), np.nan, np.float32)
    ends = [corner[:2].take(owners, axis=1) for corner in (origin, second, third)]
    for (x0, y0), (x1, y1) in zip(ends, ends[1:] + ends[:1], strict=True):
        # The formula is symmetric in the edge's ends, so that neighbours leave no gap between them.
        x = (x0 * (y1 - y) - x1 * (y0 - y)) / np.where((y0 <= y) != (y1 <= y), y1 - y0, np.float32("nan"))
        left, right = np.fmin(left, x), np.fmax(right, x)
    left = np.ceil(left)
    rows, steps = _counted((np.ceil(right) - left).astype(int))
    across, down = (-normals[:2] / area).take(owners, axis=1)
    start = origin[2].take(owners) + across * (left - ends[0][0]) + down * (y - ends[0][1])
    pixels = (y * shape[1] + left).astype(int)[rows] + steps
    fragments = _ends(pixels, start[rows] + across[rows] * steps, owners[rows], shape[0] * shape[1])

    found, lengths = [], np.sqrt((normals**2).sum(axis=0)) + 1e-20
    for side, (covered, depth, seen) in zip((1, -1), fragments, strict=True):
        light = 0.35 + 0.65 * abs((_LAMP * np.array([side, 1, side], np.float32)) @ normals) / lengths
        shown = np.zeros((0, len(covered)), np.float32)
        if len(values):
            dy, dx = np.array(np.divmod(covered, shape[1]), np.float32) - origin[1::-1].take(seen, axis=1)
            a, b, c = (values.take(corner, axis=1) for corner in corners)
            slopes = a, ((b - a) * v[1] - (c - a) * u[1]) / area, ((c - a) * u[0] - (b - a) * v[0]) / area
            a, b, c = (slope.take(seen, axis=1) for slope in slopes)
            shown = a + b * dx + c * dy
        found.append(Seen(covered, depth, light[seen], shown))
    return found


def _along(columns: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Columns (x, y, ...) at every pixel's length along some segments."""
    first, last = (columns.take(end, axis=1) for end in segments.T)
    counts = np.ceil(abs(last[:2] - first[:2]).max(axis=0)).astype(int) + 1
    owners, steps = _counted(counts)
    return first[:, owners] + (last - first)[:, owners] * (steps / np.maximum(counts - 1, 1)[owners])


def _dots(columns: np.ndarray, radius: float, shape: tuple[int, int]) -> list[Seen]:
    """Discs, which darken with their depth. Columns are x, y, depth and the values."""
    reach = int(radius)
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    disc = (offsets[0] * shape[1] + offsets[1])[np.hypot(*offsets) <= radius]
    x, y = np.rint(columns[:2]).astype(int)
    found = []
    for centres, depth, seen in _ends(y * shape[1] + x, columns[2], np.arange(len(x)), shape[0] * shape[1]):
        spread = (centres[:, None] + disc).ravel(), depth.repeat(len(disc)), seen.repeat(len(disc))
        covered, depth, seen = _ends(*spread, shape[0] * shape[1])[0]
        light = 1 - 0.45 * (depth - depth.min()) / max(np.ptp(depth), 20)
        found.append(Seen(covered, depth, light, columns[3:, seen]))
    return found


def rasterised(places: np.ndarray, cells: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> list[Seen]:
    """A mesh as seen from the near end of the depth axis and, not mirrored, from the far end.

    `places` (3, n) are each vertex's column, row and depth in pixels, at least 4 pixels inside a picture of `shape`.
    `values` is (quantities, n). Light falls on both sides of a triangle.
    """
    if cells.shape[1] > 2:
        return _triangles(places, cells if cells.shape[1] == 3 else cells[:, _FACES].reshape(-1, 3), values, shape)
    columns = np.vstack([places, values])
    if cells.size:
        return _dots(_along(columns, cells), max(1.5, shape[1] / 300), shape)
    return _dots(columns, float(np.clip(0.2 * shape[1] / np.sqrt(places.shape[1]), 1, 3.5)), shape)
