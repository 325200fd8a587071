"""Images as users have them, and the 2-D or 3-D space in which they are registered."""

import functools
from dataclasses import dataclass, field

import numpy as np

from priorwarp.errors import InputError
from priorwarp.geometry.grid import Grid, transformed


@dataclass(frozen=True, eq=False)
class Space:
    """Where an image's voxels lie in the 3-D world (RAS, mm).

    An image with one voxel along some axis is 2-D. It is registered in its own plane, whose coordinates are the two
    world axes that lie most nearly in it: x and y, for an axial slice.
    """

    shape: tuple[int, ...]
    """As stored: two or three axes."""
    affine: np.ndarray
    """4 × 4, from index to world."""
    partner: "Space | None" = None
    """For a moving slice, the fixed one: its coordinates are tilted into this plane, so that the two are alike."""

    @property
    def shape3(self) -> tuple[int, ...]:
        return (*self.shape, 1)[:3]

    @property
    def spanning(self) -> list[int]:
        """The axes with more than one voxel."""
        return [axis for axis, n in enumerate(self.shape) if n > 1]

    @property
    def dim(self) -> int:
        return len(self.spanning)

    def _normal(self) -> np.ndarray:
        normal = np.cross(*self.affine[:3, self.spanning].T)
        return normal / np.linalg.norm(normal)

    @functools.cached_property
    def frame(self) -> np.ndarray:
        """The rigid 4 × 4 map to the world from working coordinates, followed in 2-D by the height over the plane."""
        frame = np.eye(4)
        if self.dim == 2:
            normal = self._normal()
            if self.partner is None:
                across = int(np.argmax(np.abs(normal)))
                normal *= np.sign(normal[across])
                q, r = np.linalg.qr(np.delete(np.eye(3) - np.outer(normal, normal), across, axis=1))
                in_plane = q * np.sign(np.diag(r))
            else:
                axes, other = self.partner.frame[:3, :2], self.partner.frame[:3, 2]
                # Slices over 60° apart have no common side to be seen from, so their arrays are taken as alike.
                normal *= np.sign((normal if abs(normal @ other) > 0.5 else self.partner._normal()) @ other)
                # The least rotation that takes the other normal to this one.
                in_plane = axes - np.outer(normal + other, normal @ axes) / (1 + normal @ other)
            frame[:3] = np.column_stack([in_plane, normal, normal * (normal @ self.affine[:3, 3])])
        return frame

    @property
    def is_flat_xy(self) -> bool:
        """Whether this is an axial slice along the first two axes: the only kind that ITK can hold as 2-D."""
        return self.spanning == [0, 1] and abs(self.frame[2, 2]) > 1 - 1e-9

    @property
    def full_affine(self) -> np.ndarray:
        """`affine`, with a slice's normal for its third axis if the header gave none."""
        if np.linalg.matrix_rank(self.affine) == 4:
            return self.affine
        affine = self.affine.copy()
        affine[:, 3 - sum(self.spanning)] = self.frame[:, 2]
        return affine

    @property
    def embedding(self) -> np.ndarray:
        """The 4 × (dim + 1) homogeneous matrix from working coordinates to the world."""
        return self.frame[:, [*range(self.dim), 3]]

    @functools.cached_property
    def grid(self) -> Grid:
        """The voxels in working coordinates."""
        rows, columns = [*range(self.dim), 3], [*self.spanning, 3]
        affine = (np.linalg.inv(self.frame) @ self.affine)[np.ix_(rows, columns)]
        return Grid(tuple(self.shape[axis] for axis in self.spanning), affine)

    def from_world(self, points: np.ndarray) -> np.ndarray:
        return transformed(np.linalg.inv(self.frame), points)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return transformed(self.frame, points)

    def grid_in(self, other: "Space") -> Grid:
        """These voxels in another space's working coordinates. In 2-D they are projected onto its plane."""
        change = np.linalg.inv(other.frame) @ self.frame
        keep = [*range(self.dim), 3]
        return Grid(self.grid.shape, change[np.ix_(keep, keep)] @ self.grid.affine)

    def holding(self, grid: Grid) -> "Space":
        """The space of a grid parallel to this one's, with the same arrangement of axes."""
        relative, shape, columns = np.eye(4), list(self.shape), [*self.spanning, 3]
        relative[np.ix_(columns, columns)] = self.grid.inverse @ grid.affine
        for axis, n in zip(self.spanning, grid.shape, strict=True):
            shape[axis] = n
        return Space(tuple(shape), self.affine @ relative)


@dataclass(frozen=True, eq=False)
class Image:
    """Voxel values, indexed as nibabel does, and the 4 × 4 matrix from index to RAS mm. NaN is missing data."""

    data: np.ndarray
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    name: str = "the array"
    """How messages refer to it."""
    partner: Space | None = field(default=None, kw_only=True, repr=False)
    """See `Space.partner`. A registration sets it."""

    def __post_init__(self) -> None:
        data, affine = np.asarray(self.data), np.asarray(self.affine, dtype=float)
        if np.ma.is_masked(self.data):
            data = np.where(np.ma.getmask(self.data), np.nan, data)
        data = data.astype(np.float32 if data.dtype == np.float16 else data.dtype.newbyteorder("="), copy=False)
        while data.ndim > 3 and data.shape[-1] == 1:
            data = data[..., 0]
        if data.dtype.kind not in "biuf":
            raise InputError(f"{self.name}: expected real numbers, found values of type {data.dtype}.")
        if data.ndim > 3:
            raise InputError(f"{self.name}: expected one 2-D or 3-D image, found shape {data.shape}. Pick one volume.")
        if sum(n > 1 for n in data.shape) < 2 or not data.size:
            raise InputError(f"{self.name}: expected a 2-D or 3-D image, found shape {data.shape}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all():
            raise InputError(f"{self.name}: expected a finite 4 × 4 affine, found {affine.tolist()}.")
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "affine", affine)
        if np.linalg.matrix_rank(affine[:3, self.space.spanning]) < self.space.dim:
            raise InputError(f"{self.name}: its header gives voxels of no size (affine {affine[:3].tolist()}).")

    @functools.cached_property
    def space(self) -> Space:
        return Space(self.data.shape, self.affine, self.partner)

    @property
    def values(self) -> np.ndarray:
        """The data without singleton axes, on `space.grid`."""
        return self.data.reshape(self.space.grid.shape)
