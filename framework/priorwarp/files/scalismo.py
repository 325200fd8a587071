"""Scalismo's landmarks, in LPS. An uncertainty is the covariance Σ s² v vᵀ over its `stddevs` s and `pcvectors` v."""

from typing import Any

import numpy as np

from priorwarp.files.frames import FLIP
from priorwarp.files.listing import Entry, Listing, Malformed, label_of
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.points import Points

_UNPLACED = "priorwarp.unplaced"
"""Our key among the first landmark's `extensions`, which Scalismo ignores."""


def _covariance(place: str, uncertainty: dict[str, Any]) -> np.ndarray:
    try:
        deviations, vectors = (np.array(uncertainty[key], dtype=float) for key in ("stddevs", "pcvectors"))
    except (KeyError, TypeError, ValueError):
        deviations = vectors = np.empty(0)
    dim = deviations.size
    if dim not in (2, 3) or vectors.shape != (dim, dim) or not (deviations >= 0).all() or np.isnan(vectors).any():
        raise Malformed(f"{place}: expected 3 `stddevs`, none negative, and 3 `pcvectors`; found {uncertainty}")
    return np.pad(vectors.T * deviations.ravel() ** 2 @ vectors, (0, 3 - dim))


def from_scalismo(tree: list[dict[str, Any]]) -> Listing:
    entries = []
    for n, point in enumerate(tree, 1):
        if not isinstance(point, dict) or "coordinates" not in point:
            raise Malformed(f"point {n}: expected Scalismo's keys `id` and `coordinates`, found {point}")
        covariance = _covariance(f"point {n}", point["uncertainty"]) if point.get("uncertainty") else None
        entries.append(Entry(f"point {n}", label_of(point, "id"), point["coordinates"] or [], covariance))
    for place, label in (tree[0].get("extensions") or {}).get(_UNPLACED, []) if tree else []:
        entries.insert(place, Entry("", label, None))
    return Listing(entries, "lps")


def _uncertainty(covariance: np.ndarray, dim: int) -> dict[str, Any]:
    dim = 3 if covariance[2].any() else dim
    variances, vectors = np.linalg.eigh(covariance[:dim, :dim])
    return {"stddevs": np.sqrt(variances[::-1].clip(0)).tolist(), "pcvectors": (vectors.T[::-1] + 0.0).tolist()}


def to_scalismo(points: Points) -> list[dict[str, Any]]:
    dim = 2 if points.are_planar else 3
    tree: list[dict[str, Any]] = [
        {"id": label, "coordinates": (position[:dim] + 0.0).tolist()}
        for label, position in zip(points.labels, transformed(FLIP, points.coordinates), strict=True)
    ]
    if points.covariances is not None:
        for point, covariance in zip(tree, FLIP[:3, :3] @ points.covariances @ FLIP[:3, :3], strict=True):
            if not np.isnan(covariance).any():
                point["uncertainty"] = _uncertainty(covariance, dim)
    if points.unplaced:
        tree[0]["extensions"] = {_UNPLACED: points.unplaced}
    return tree
