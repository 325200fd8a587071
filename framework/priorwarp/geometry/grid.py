"""The one object that relates voxel indices to the world."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


def homogeneous(matrix: ArrayLike, shift: ArrayLike = 0.0) -> np.ndarray:
    """The (d + 1) × (d + 1) form of x ↦ matrix x + shift."""
    linear = np.asarray(matrix)
    affine = np.eye(len(linear) + 1)
    affine[:-1, :-1], affine[:-1, -1] = linear, shift
    return affine


def transformed(affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Points (..., d) under a homogeneous matrix."""
    return np.asarray(points) @ affine[:-1, :-1].T + affine[:-1, -1]


@dataclass(frozen=True, eq=False)
class Grid:
    """A 2-D or 3-D lattice. `affine` takes an index to the world position of that voxel's centre, in mm."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def dim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> np.ndarray:
        """The step along each axis, as columns."""
        return self.affine[:-1, :-1]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.axes, axis=0)

    @property
    def extent(self) -> np.ndarray:
        return self.spacing * self.shape

    @property
    def centre(self) -> np.ndarray:
        return self.to_world((np.array(self.shape) - 1) / 2)

    @property
    def inverse(self) -> np.ndarray:
        """The homogeneous matrix from the world to indices."""
        return np.linalg.inv(self.affine)

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        return transformed(self.affine, indices)

    def to_index(self, points: ArrayLike) -> np.ndarray:
        return transformed(self.inverse, points)

    def points(self) -> np.ndarray:
        """Every voxel's centre, shaped (*shape, dim)."""
        return self.to_world(np.moveaxis(np.indices(self.shape), 0, -1))

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether each world point lies in some voxel."""
        index = self.to_index(points)
        return ((index >= -0.5) & (index <= np.array(self.shape) - 0.5)).all(axis=-1)

    def parallel(self, start: ArrayLike, step: ArrayLike, shape: Sequence[int] | np.ndarray) -> "Grid":
        """The grid whose voxel n lies at index start + n * step of this one."""
        steps = np.diag(np.broadcast_to(step, self.dim))
        return Grid(tuple(int(n) for n in shape), self.affine @ homogeneous(steps, start))

    def resized(self, shape: Sequence[int] | np.ndarray) -> "Grid":
        """The same box, cut into another number of voxels."""
        step = np.divide(self.shape, shape)
        return self.parallel((step - 1) / 2, step, shape)

    def spanned(self, shape: Sequence[int] | np.ndarray) -> "Grid":
        """Another number of nodes, from this grid's first to its last."""
        return self.parallel(0, np.maximum(np.subtract(self.shape, 1), 1) / np.maximum(np.subtract(shape, 1), 1), shape)

    def thinned_shape(self, nodes: int) -> np.ndarray:
        """The finest shape, no finer than this one, with about equal spacing and about this many nodes at most."""
        step, shape = self.spacing.min(), np.array(self.shape)
        while shape.prod() > nodes and shape.max() > 4:
            step *= 1.03
            shape = np.minimum(np.maximum(np.ceil(self.extent / step), 4), self.shape).astype(int)
        return shape

    @classmethod
    def around(cls, points: np.ndarray, axes: np.ndarray) -> "Grid":
        """The least grid with these steps, as columns, whose nodes enclose some points (n, dim)."""
        indices = points @ np.linalg.inv(axes).T
        shape = np.maximum(np.ceil(np.ptp(indices, axis=0) - 1e-6), 1) + 1
        return cls(tuple(int(n) for n in shape), homogeneous(axes, axes @ indices.min(axis=0)))

    def is_parallel(self, other: "Grid") -> bool:
        """Whether each axis runs along the other grid's axis of the same number, either way."""
        relative = np.linalg.solve(other.axes, self.axes)
        return bool(np.abs(relative - np.diag(np.diag(relative))).max() <= 1e-6 * np.abs(relative).max())

    def cropped(self, box: Sequence[slice]) -> "Grid":
        spans = [range(n)[part] for n, part in zip(self.shape, box, strict=True)]
        return self.parallel(
            [span.start for span in spans], [span.step for span in spans], [len(span) for span in spans]
        )

    def corners(self) -> "Grid":
        """The grid of the box's corners, on which linear interpolation of an affine map is exact."""
        return self.parallel(-0.5, self.shape, (2,) * self.dim)

    def reversed(self) -> "Grid":
        """The same voxels with the axes in the opposite order, as files store them."""
        return Grid(self.shape[::-1], self.affine[:, [*range(self.dim - 1, -1, -1), self.dim]])

    def coordinates_in(self, other: "Grid") -> list[np.ndarray]:
        """For each axis, this grid's voxel centres as index coordinates of a parallel grid."""
        if not self.is_parallel(other):
            raise ValueError("the grids are not parallel")
        relative = other.inverse @ self.affine
        steps = np.diag(relative)[:-1]
        return [relative[axis, -1] + steps[axis] * np.arange(n) for axis, n in enumerate(self.shape)]
