"""How far apart a field's values must be to count as independent."""

from collections.abc import Iterable

import numpy as np

from priorwarp.geometry.grid import Grid

_LINES = 1000
"""At most so many rows of a field are looked at along each axis."""
_JUMP = 3
"""A jump is a slope that stands out from its two neighbours by so many times the size of the slopes' noise."""
_ACROSS = 4
"""At least so many lengths fit across the domain. Longer trends are the regions' own motion."""


def _centred(slopes: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Slopes (dim, rows, length), less the mean of each unbroken run: that is affine motion, not noise."""
    runs = np.cumsum(~usable, axis=1) + (usable.shape[1] + 1) * np.arange(len(usable))[:, None]
    runs, centred = runs[usable], np.zeros_like(slopes)
    for given, out in zip(slopes[:, usable], centred, strict=True):
        out[usable] = given - np.bincount(runs, given)[runs] / np.bincount(runs)[runs]
    return centred


def _slope_products(vectors: np.ndarray, mask: np.ndarray, axis: int) -> np.ndarray:
    """For each lag along an axis, the sum of the products of slopes that far apart, and the number of them."""
    from scipy.fft import irfft, rfft
    from scipy.ndimage import median_filter

    length = mask.shape[axis]
    inside = np.moveaxis(mask, axis, -1).reshape(-1, length)
    inside = inside[:, 1:] & inside[:, :-1]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(inside.sum(axis=1) > 1))[:_LINES]
    if not len(rows):
        return np.zeros((2, length - 1))
    lines = np.moveaxis(vectors, axis + 1, -1).reshape(len(vectors), -1, length)[:, rows]
    slopes, usable = np.diff(lines.astype(float)), inside[rows]
    spikes = np.square(slopes - median_filter(slopes, (1, 1, 3), mode="mirror")).sum(axis=0)
    # Jumps between regions would pass for white noise. Each pass sees past the ones found, to smaller ones.
    for _ in range(4):
        usable = usable & (spikes <= _JUMP**2 * np.square(_centred(slopes, usable)).sum() / max(usable.sum(), 1))
    both = _centred(slopes, usable), usable
    powers = [(abs(rfft(each, 2 * length)) ** 2).reshape(-1, length + 1).sum(axis=0) for each in both]
    return irfft(np.array(powers))[:, : length - 1]


def _width(products: np.ndarray, pairs: np.ndarray) -> float:
    means = products[pairs > 0.5] / pairs[pairs > 0.5]
    if len(means) < 2 or means[0] <= 0:
        return 0.0
    correlations = np.append(means / means[0], 0)
    lag = int(np.argmax(correlations <= 0.5))
    return 2 * (lag - (0.5 - correlations[lag]) / (correlations[lag - 1] - correlations[lag]))


def smoothness(fields: Iterable[np.ndarray], grid: Grid, mask: np.ndarray) -> np.ndarray:
    """For each axis of fields (dim, *grid.shape), the full width in mm at half maximum of the slopes' correlation.

    That is 1.25 ℓ under a Gaussian covariance of length ℓ, and is taken for one voxel under white noise.
    """
    found = [[_slope_products(vectors, mask, axis) for axis in range(grid.dim)] for vectors in fields]
    widths = grid.spacing * [_width(*np.sum(sums, axis=0)) for sums in zip(*found, strict=True)]
    side = (mask.sum() * grid.spacing.prod()) ** (1 / grid.dim)
    return np.maximum(np.minimum(widths, side / _ACROSS), grid.spacing)
