"""How far apart a field's values must be to count as independent."""

from collections.abc import Iterable

import numpy as np

_LINES = 2000
"""About as many rows of a field as are looked at along each axis."""


def _slope_products(vectors: np.ndarray, mask: np.ndarray, axis: int) -> np.ndarray:
    """For each lag along an axis, the sum of the products of slopes that far apart, and the number of them."""
    from scipy.fft import irfft, rfft

    length = mask.shape[axis]
    inside = np.moveaxis(mask, axis, -1).reshape(-1, length)
    inside = inside[:, 1:] & inside[:, :-1]
    rows = np.flatnonzero(inside.sum(axis=1) > 1)
    rows = np.random.default_rng(0).permutation(rows)[:_LINES]
    lines = np.moveaxis(vectors, axis + 1, -1).reshape(len(vectors), -1, length)[:, rows]
    slopes, inside = np.diff(lines.astype(float)) * inside[rows], inside[rows]
    # A row's mean slope is affine motion, not noise.
    slopes -= inside * slopes.sum(axis=-1, keepdims=True) / inside.sum(axis=-1, keepdims=True)
    powers = [(abs(rfft(each, 2 * length)) ** 2).reshape(-1, length + 1).sum(axis=0) for each in (slopes, inside)]
    return irfft(np.array(powers))[:, : length - 1]


def _length(products: np.ndarray, pairs: np.ndarray) -> float:
    means = products[pairs > 0.5] / pairs[pairs > 0.5]
    if len(means) < 2 or means[0] <= 0:
        return 1.0
    correlations = np.append(means / means[0], 0)
    lag = int(np.argmax(correlations <= 0.5))
    return max(2 * (lag - (0.5 - correlations[lag]) / (correlations[lag - 1] - correlations[lag])), 1.0)


def smoothness(fields: Iterable[np.ndarray], mask: np.ndarray) -> np.ndarray:
    """For each axis of fields (dim, *mask.shape), in voxels: the full width at half maximum of the slopes' correlation.

    That is one voxel for white noise, and 1.25 ℓ under a Gaussian covariance of length ℓ. It is taken from slopes since
    they say how far a field stays affine, and since a jump between regions is then a lone spike and not a long plateau.
    """
    found = [[_slope_products(vectors, mask, axis) for axis in range(mask.ndim)] for vectors in fields]
    return np.array([_length(*np.sum(sums, axis=0)) for sums in zip(*found, strict=True)])
