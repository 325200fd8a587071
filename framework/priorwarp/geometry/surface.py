"""A mesh made ready for comparison: in working coordinates, with sound cells, and able to say what is nearest."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorwarp.compute.boxes import BoxTree
from priorwarp.errors import InputError
from priorwarp.geometry.cells import boundary, halved, sizes_of, sound
from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.image import Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array

_HOLE = 0.2
"""Edges shorter in all than this share of the root of a surface's area leave it as good as whole."""
_FEW = {2: 100, 3: 500}
"""Segments, and triangles."""


@dataclass(frozen=True, eq=False)
class Match:
    """The nearest places on a surface to some points. Arrays have the points along their last axis."""

    vertices: Array
    """(3, n): the corners of each one's cell."""
    weights: Array
    offsets: Array
    """From each place to its point."""

    @functools.cached_property
    def distances(self) -> Array:
        return (self.offsets**2).sum(axis=0) ** 0.5


class Surface:
    """Triangles or segments, or bare points. Vertices keep their numbers, and loose ones count for nothing.

    Its methods take points on the device, shaped (dim, n) and measured from `centre`. `frame` does that.
    """

    def __init__(self, mesh: Mesh, space: Space, device: Device) -> None:
        self.mesh, self.name, self.space, self.device = mesh, mesh.name, space, device
        self.points = space.from_world(mesh.points)[:, : space.dim]
        self.cells = sound(self.points, mesh.cells) if mesh.cells.size else np.arange(len(self.points))[:, None]
        if not self.cells.size or not np.ptp(self.points[self.cells.ravel()], axis=0).any():
            raise InputError(f"{self.name}: it has no extent. Its cells, or else its points, all lie in one place.")
        corners = self.cells.shape[1]
        self.has_cells, self.triples = corners > 1, self.cells[:, np.minimum(range(3), corners - 1)]
        sizes = sizes_of(self.points[self.cells[:, 1:]] - self.points[self.cells[:, :1]])
        self.shares = np.bincount(self.cells.ravel(), sizes.repeat(corners), len(self.points)) / (corners * sizes.sum())
        """Each vertex's, of the area."""
        self._area = sizes.sum() / 2
        self.centre = self.shares @ self.points
        self.frame = homogeneous(np.eye(space.dim), -self.centre)
        self.vertices = device.asarray((self.points - self.centre).T)
        self._radius = float(abs(self.vertices).max())

    @functools.cached_property
    def rim(self) -> np.ndarray:
        """Whether each vertex is on the edge of a hole, or at the end of a contour."""
        flags = np.zeros(len(self.points), bool)
        if self.has_cells:
            flags[boundary(self.cells)] = True
        return flags

    @functools.cached_property
    def is_partial(self) -> bool:
        """Whether it lacks more than small holes."""
        if self.cells.shape[1] != 3 or not self.rim.any():
            return bool(self.rim.any())
        edges = np.diff(self.points[boundary(self.cells)], axis=1)
        return bool(np.linalg.norm(edges, axis=-1).sum() > _HOLE * self._area**0.5)

    @functools.cached_property
    def refined(self) -> "Surface":
        """The same shape with enough vertices to stand for it, if it has few. The new ones come last."""
        points, cells = self.mesh.points, self.cells
        while self.has_cells and len(cells) < _FEW[cells.shape[1]]:
            points, cells = halved(points, cells)
        return self if cells is self.cells else Surface(Mesh(points, cells, self.name), self.space, self.device)

    @property
    def is_closed(self) -> bool:
        """Whether it has an inside."""
        return self.cells.shape[1] == self.points.shape[1] and not self.rim.any()

    @functools.cached_property
    def _tree(self) -> BoxTree:
        return BoxTree(self.device.to_host(self.vertices), self.triples, self.device)

    @functools.cached_property
    def _boxed(self) -> tuple[Array, Array]:
        return self._tree.boxed(self.vertices)

    def _boxes(self, at: Array) -> tuple[Array, Array]:
        return self._boxed if at is self.vertices else self._tree.boxed(at)

    @functools.cached_property
    def _order(self) -> np.ndarray:
        """The vertices in use, with neighbours together."""
        order = self.device.to_host(self._tree.vertices).T.ravel()
        return order[np.sort(np.unique(order, return_index=True)[1])]

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """At most this many vertices, spread evenly over the area, and the share of it for which each stands."""
        if len(order := self._order) <= count:
            return order, self.shares[order]
        places = np.searchsorted(np.cumsum(self.shares[order]), (np.arange(count) + 0.5) / count)
        places, repeats = np.unique(places, return_counts=True)
        return order[places], repeats / count

    def nearest(self, points: Array, moved: Array | None = None) -> Match:
        """With the surface's vertices where they are, or else at `moved`."""
        at = self.vertices if moved is None else moved
        cells, weights = self._tree.nearest(self._boxes(at), points)
        vertices = self.device.xp.asarray(self.triples).take(cells, axis=0).T
        return Match(vertices, weights, points - (at.take(vertices, axis=1) * weights).sum(axis=1))

    def is_at_rim(self, match: Match) -> Array:
        """Whether each point lies beyond the surface's edge, where it has no true partner."""
        is_off, corners = match.weights < 1e-4, self.cells.shape[1]
        return (self.device.xp.asarray(self.rim)[match.vertices] | is_off).all(axis=0) & is_off[:corners].any(axis=0)

    def partnered(self, other: "Surface", count: int, moved: tuple[Array, Array], slack: float) -> tuple[Array, ...]:
        """A `sample`, its distances to another surface, and which of them have a true partner there.

        `moved` are the two surfaces' vertices. Where the other is partial, a point has none if it lies beyond its edge,
        or if the nearest place there is far closer, by `slack` at least, to some other part of this one.
        """
        (chosen, shares), host = self.sample(count), self.device.to_host
        points = moved[0][:, self.device.xp.asarray(chosen)]
        match = other.nearest(points, moved[1])
        is_true = ~other.is_at_rim(match)
        if other.is_partial or (self.has_cells and not other.has_cells):
            is_true &= match.distances < 3 * self.nearest(points - match.offsets, moved[0]).distances + slack
        return chosen, shares, host(match.distances), host(is_true)

    def encloses(self, points: Array, moved: Array | None = None) -> Array:
        """For a closed surface."""
        return self._tree.encloses(self._boxes(self.vertices if moved is None else moved), points)

    def directions(self, match: Match, moved: Array | None = None) -> Array:
        """Unit vectors along the offsets. Where an offset is too short to tell, they are normal to the cell."""
        xp, at = self.device.xp, self.vertices if moved is None else moved
        directions = match.offsets.copy()
        short = xp.flatnonzero(match.distances < 1e-5 * self._radius)
        if short.size and self.cells.shape[1] == len(at):
            normals = _normals(xp, *(at.take(corner[short], axis=1) for corner in match.vertices))
            directions[:, short] = xp.copysign(1, (normals * directions[:, short]).sum(axis=0)) * normals
        return directions / xp.maximum((directions**2).sum(axis=0) ** 0.5, 1e-20)

    def normals(self, moved: Array | None = None) -> Array:
        """Of the triangles, or of the segments in 2-D, as wound. Their lengths are twice the cells' sizes."""
        at = self.vertices if moved is None else moved
        return _normals(self.device.xp, *(at.take(self.device.xp.asarray(c), axis=1) for c in self.triples.T))

    @functools.cached_property
    def outward(self) -> Array:
        """For a closed surface, the sign that makes each of its `normals` point out."""
        xp, normals = self.device.xp, self.normals()
        lengths = xp.maximum((normals**2).sum(axis=0) ** 0.5, 1e-20)
        middles = self.vertices[:, xp.asarray(self.cells)].mean(axis=2)
        steps = normals / lengths * (2e-4 * self._radius)
        return 1 - 2 * self.device.asarray(self.encloses(middles + steps))


def _normals(xp: Any, a: Array, b: Array, c: Array) -> Array:
    if len(a) == 3:
        return xp.cross(b - a, c - a, axis=0)
    return 2 * xp.stack([b[1] - a[1], a[0] - b[0]])
