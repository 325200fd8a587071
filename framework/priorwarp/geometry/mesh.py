"""Surfaces, contours, tetrahedral volumes and bare point sets."""

from dataclasses import dataclass, field

import numpy as np

from priorwarp.errors import InputError
from priorwarp.geometry.points import Points


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """Vertices (n, 3) in RAS mm, and the cells that join them. Two columns are x and y, at z = 0."""

    points: np.ndarray
    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), dtype=int))
    """Vertex numbers from 0, shaped (m, k): segments, triangles or tetrahedra for k = 2, 3, 4. A point set has none."""
    name: str = "the mesh"
    labels: tuple[str, ...] = ()
    """One for each vertex, if they are landmarks."""

    def __post_init__(self) -> None:
        # `Points` would number every vertex of a large surface, so it checks only a faulty one.
        points = np.asarray(self.points, dtype=float)
        if self.labels or points.shape[1:] != (3,) or not points.size or not np.isfinite(points).all():
            points = Points(points, self.labels, self.name).coordinates
        cells = np.asarray(self.cells) if np.size(self.cells) else np.zeros((0, 0), dtype=int)
        if cells.size and (cells.ndim != 2 or cells.shape[1] not in (2, 3, 4) or cells.dtype.kind not in "iu"):
            raise InputError(
                f"{self.name}: expected cells of 2, 3 or 4 whole numbers, found shape {cells.shape} of {cells.dtype}."
            )
        if cells.size and not 0 <= cells.min() <= cells.max() < len(points):
            raise InputError(
                f"{self.name}: expected cells that name vertices 0 to {len(points) - 1}, "
                f"found {cells.min()} to {cells.max()}."
            )
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "cells", cells.astype(np.int64, copy=False))

    def __repr__(self) -> str:
        return f"Mesh({self.name}: {len(self.points)} vertices, {len(self.cells)} {self.cell_name})"

    @property
    def cell_name(self) -> str:
        return {0: "cells", 2: "segments", 3: "triangles", 4: "tetrahedra"}[self.cells.shape[1]]

    @property
    def used_points(self) -> np.ndarray:
        """Without the loose vertices that no cell names. Of a point set, all."""
        return self.points[np.unique(self.cells)] if self.cells.size else self.points

    @property
    def axes(self) -> list[int]:
        """The world axes that it spans: two if it lies in an axial, coronal or sagittal plane, else all three."""
        extent = np.ptp(self.points, axis=0)
        flat = np.flatnonzero(extent <= 1e-6 * extent.max())
        return [axis for axis in range(3) if not flat.size or axis != flat[-1]]
