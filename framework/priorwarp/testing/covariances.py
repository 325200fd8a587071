"""Checks of a kernel's covariance on given points. A failure names as few of them as still show it."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.interfaces.kernel import Kernel
from priorwarp.testing.search import CheckFailure

ROUNDING = 1e-9
"""Errors up to this share of a matrix's largest entry or eigenvalue are put down to float64."""


def _fewest(count: int, fails: Callable[[np.ndarray], bool]) -> np.ndarray:
    """Indices below `count` that still fail. They are dropped in ever shorter runs, until no one of them can go."""
    kept, run = np.arange(count), count
    while True:
        run, start, before = math.ceil(run / 2), 0, len(kept)
        while start < len(kept):
            rest = np.delete(kept, slice(start, start + run))
            if len(rest) and fails(rest):
                kept = rest
            else:
                start += run
        if run == 1 and len(kept) == before:
            return kept


def _worst(errors: np.ndarray) -> tuple[int, int]:
    row, column = np.unravel_index(np.argmax(errors), errors.shape)[:2]
    return int(row), int(column)


def _blocks(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """The covariance among points, shaped (n, n, channels, channels), with one channel for a scalar kernel."""
    values = kernel(points, points)
    if not np.isfinite(values).all():
        i, j = _worst(~np.isfinite(values))
        raise CheckFailure(f"{kernel!r} is not finite: it gives {values[i, j].tolist()}.", points[sorted({i, j})])
    return values if values.ndim == 4 else values[:, :, None, None]


def check_symmetry(kernel: Kernel, points: ArrayLike, *, rounding: float = ROUNDING) -> None:
    """k(x, y) is finite, and is the transpose of k(y, x), among points (n, dim)."""
    blocks = _blocks(kernel, points := np.asarray(points, dtype=float))
    errors = np.abs(blocks - blocks.transpose(1, 0, 3, 2))
    if errors.max() > rounding * np.abs(blocks).max():
        i, j = _worst(errors)
        there, back = blocks[i, j].squeeze().tolist(), blocks[j, i].T.squeeze().tolist()
        raise CheckFailure(f"{kernel!r} is not symmetric: k(x, y) = {there}, but k(y, x)ᵀ = {back}.", points[[i, j]])


def check_batching(kernel: Kernel, points: ArrayLike, *, rounding: float = ROUNDING) -> None:
    """k(x, y) does not depend on the other points of the call. Factors ask for a matrix a few rows at a time."""
    blocks = _blocks(kernel, points := np.asarray(points, dtype=float))

    def error(chosen: np.ndarray, whole: np.ndarray) -> float:
        rows, columns = slice(math.ceil(len(chosen) / 4)), slice(len(chosen) // 2, None)
        expected = whole[rows, columns]
        return np.abs(kernel(chosen[rows], chosen[columns]).reshape(expected.shape) - expected).max()

    def shrunk(kept: np.ndarray) -> float:
        return error(points[kept], _blocks(kernel, points[kept]))

    allowed = rounding * np.abs(blocks).max()
    if not error(points, blocks) <= allowed:
        kept = _fewest(len(points), lambda kept: not shrunk(kept) <= allowed)
        raise CheckFailure(
            f"{kernel!r} depends on which points are asked for together: between the first and the last of these, "
            f"it differs by {shrunk(kept):.3g} from the same entries of the whole matrix.",
            points[kept],
        )


def check_positive_semidefinite(kernel: Kernel, points: ArrayLike, *, rounding: float = ROUNDING) -> None:
    """The covariance matrix among points (n, dim) has no negative eigenvalue."""
    blocks = _blocks(kernel, points := np.asarray(points, dtype=float))

    def extremes(kept: np.ndarray) -> tuple[float, float]:
        matrix = blocks[np.ix_(kept, kept)].swapaxes(1, 2).reshape(len(kept) * blocks.shape[2], -1)
        values = np.linalg.eigvalsh(matrix)
        return values[0], values[-1]

    smallest, largest = extremes(np.arange(len(points)))
    if smallest < -rounding * largest:
        # The fewest points of all would fail so narrowly that it looked like rounding.
        clear = min(1e-3 * smallest, -rounding * largest)
        kept = _fewest(len(points), lambda kept: extremes(kept)[0] < clear)
        smallest, largest = extremes(kept)
        raise CheckFailure(
            f"{kernel!r} is not positive semi-definite: on {len(kept)} point{'s' * (len(kept) > 1)} its matrix has "
            f"the eigenvalue {smallest:.3g}, and its largest is {largest:.3g}.",
            points[kept],
        )
