"""The two inputs as they were given. A mesh lies in the core as an empty image around it, which holds its grids."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from priorwarp.errors import InputError
from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.surface import Surface
from priorwarp.inference.layer import Layer
from priorwarp.interfaces.backend import Device

VOXELS = {2: 160, 3: 44}
"""Across the cube that is as large as a mesh."""
MARGIN = 0.08
_TOUCHING = 0.02
"""An object with less of its outline at the edge of the data counts as whole."""


def spaces_of(fixed: Image | Mesh, moving: Image | Mesh | None, coarseness: float) -> tuple[Space, Space | None]:
    given = [each for each in (fixed, moving) if each is not None]
    flat = [is_planar(each) if isinstance(each, Mesh) else each.space.dim == 2 for each in given]
    first, *others = (
        space_around(each, all(flat), coarseness) if isinstance(each, Mesh) else each.space for each in given
    )
    if others and others[0].dim != first.dim:
        raise InputError(
            f"{given[0].name} is {first.dim}-D and {given[1].name} is {others[0].dim}-D. "
            "Both must be slices, or both volumes."
        )
    return first, replace(others[0], partner=first) if others else None


def size_of(mesh: Mesh, dim: int) -> float:
    """The side of a cube as large as the box along its principal axes, none of which counts as very thin."""
    points = mesh.used_points - mesh.points[0]
    sides = np.ptp(points @ np.linalg.eigh(np.cov(points.T, bias=True))[1][:, -dim:], axis=0)
    if not sides.max() > 0:
        raise InputError(f"{mesh.name}: it has no extent. Its cells, or else its points, all lie in one place.")
    return float(np.exp(np.log(np.maximum(sides, sides.max() / 8)).mean()))


def is_planar(mesh: Mesh) -> bool:
    """A contour or points in an axial, coronal or sagittal plane."""
    return len(mesh.axes) == 2 and mesh.cells.shape[1] < 3


def space_around(mesh: Mesh, is_flat: bool, coarseness: float = 1.0) -> Space:
    axes = mesh.axes if is_flat else [0, 1, 2]
    size, points = size_of(mesh, len(axes)), mesh.used_points
    step, is_spanned = coarseness * size / VOXELS[len(axes)], np.isin(range(3), axes)
    shape = np.where(is_spanned, np.ceil((np.ptp(points, axis=0) + 2 * MARGIN * size) / step) + 1, 1).astype(int)
    first = (points.min(axis=0) + points.max(axis=0) - step * (shape - 1)) / 2
    return Space(tuple(shape.tolist()), homogeneous(step * np.eye(3), first))


def seen_cells(mesh: Mesh, space: Space, layer: Layer) -> np.ndarray:
    """False for the caps that close an outline where its image, its mask or its finite values end."""
    device, points = layer.device, space.from_world(mesh.points)[:, : space.dim]
    present, indices = device.xp.pad(layer.present, 1), device.asarray(layer.grid.to_index(points).T + 1)
    is_kept = (device.to_host(linear_at(present, indices, device)) > 0.75)[mesh.cells].all(axis=1)
    return is_kept | (is_kept.mean() > 1 - _TOUCHING)


def _where_seen(mesh: Mesh, space: Space, layer: Layer) -> Mesh:
    if not (is_kept := seen_cells(mesh, space, layer)).any():
        raise InputError(f"{mesh.name}: no part of its outline lies within its mask.")
    return mesh if is_kept.all() else replace(mesh, cells=mesh.cells[is_kept])


class Sources:
    def __init__(
        self,
        given: tuple[Image | Mesh, Image | Mesh | None],
        spaces: tuple[Space, Space | None],
        device: Device,
        layers: Sequence[Layer] = (),
    ) -> None:
        """`layers` say where images have data."""
        self.given, self.spaces, self.device, self.layers = given, spaces, device, layers

    @functools.cached_property
    def on_host(self) -> "Sources":
        if self.device.is_host:
            return self
        return Sources(self.given, self.spaces, self.device.host, [layer.on_host() for layer in self.layers])

    def _surface(self, side: int) -> Surface:
        from priorwarp.geometry.outline import outline

        given, space = self.given[side], self.spaces[side]
        if given is None or space is None:
            raise InputError("There is no moving surface to compare with.")
        if isinstance(given, Image):
            given = outline(given, self.device)
            given = _where_seen(given, space, self.layers[side]) if self.layers else given
        return Surface(given, space, self.device)

    @functools.cached_property
    def fixed(self) -> Surface:
        """The mesh, or the outline of the label map."""
        return self._surface(0)

    @functools.cached_property
    def moving(self) -> Surface:
        return self._surface(1)

    @property
    def has_mesh(self) -> bool:
        return any(isinstance(each, Mesh) for each in self.given)
