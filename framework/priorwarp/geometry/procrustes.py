"""The rigid or similarity transform that best lays one set of points on another."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def procrustes(
    source: ArrayLike, target: ArrayLike, weights: ArrayLike | None = None, scale: bool = False
) -> NDArray[np.float64]:
    """The homogeneous matrix of x ↦ s R x + t that minimises Σ wᵢ ‖s R sourceᵢ + t - targetᵢ‖² (Umeyama, 1991).

    Points are (n, d) and `weights` (n,). R is a rotation, never a reflection; s is 1 unless `scale`.
    """
    start, end = np.asarray(source, dtype=float), np.asarray(target, dtype=float)
    count, dim = start.shape
    share = np.ones(count) if weights is None else np.asarray(weights, dtype=float)
    share = share / share.sum()
    start_centre, end_centre = share @ start, share @ end
    start, end = start - start_centre, end - end_centre
    left, strengths, right = np.linalg.svd((end * share[:, None]).T @ start)
    signs = np.ones(dim)
    signs[-1] = np.sign(np.linalg.det(left @ right))
    # Coincident points say nothing about rotation or size.
    linear = (left * signs) @ right if strengths[0] > 0 else np.eye(dim)
    if scale and strengths[0] > 0:
        linear *= strengths @ signs / (share @ np.square(start).sum(axis=1))
    matrix = np.eye(dim + 1)
    matrix[:dim, :dim], matrix[:dim, dim] = linear, end_centre - linear @ start_centre
    return matrix
