"""A training image with the closed surface that was drawn on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.images import read_image
from priorwarp.files.placement import misplacement
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.outline import outline
from priorwarp.geometry.surface import Surface
from priorwarp.inference.layer import Layer
from priorwarp.interfaces.backend import Device
from priorwarp.models.shapes import is_shape, read_shape
from priorwarp.training.doubts import warn_if_cut, warn_if_headers_differ, warn_if_swapped, warn_if_two_valued
from priorwarp.warning import warn

ISLAND = 0.05
"""A piece of a label map with under this share of the largest one's voxels is a stray."""


@dataclass(frozen=True, eq=False)
class Scan:
    source: Any
    """Of the image, which is read again when it is needed: a cohort's may not fit in memory together."""
    name: str
    labels_name: str
    space: Space
    points: np.ndarray
    """(n, dim), in the image's working coordinates."""
    cells: np.ndarray
    is_outline: bool

    def image(self) -> Image:
        return replace(read_image(self.source, name=self.name), partner=self.space.partner)

    @property
    def mesh(self) -> Mesh:
        """In working coordinates, so that contours all lie in one plane."""
        return Mesh(self.points, self.cells, self.name)


def _chosen(image: Image, labels: Sequence[int]) -> Image:
    if not labels:
        return image
    if not (inside := np.isin(image.data, labels)).any():
        raise InputError(f"{image.name} has no voxel with the label {' or '.join(map(str, labels))}.")
    return replace(image, data=inside.astype(np.uint8))


def _without_islands(labels: Image) -> Image:
    from scipy.ndimage import label

    pieces, _ = label(np.nan_to_num(labels.data), np.ones((3,) * labels.data.ndim))
    sizes = np.bincount(pieces[pieces > 0], minlength=1)
    if not (is_stray := (sizes > 0) & (sizes < ISLAND * sizes.max())).any():
        return labels
    warn(f"{labels.name}: {is_stray.sum()} stray island(s), of {sizes[is_stray].sum()} voxel(s) in all, are left out.")
    return replace(labels, data=labels.data * ~is_stray[pieces])


def _drawn(source: Any, number: int, image: Image, labels: Sequence[int], device: Device) -> tuple[Mesh, bool]:
    """The surface, and whether it is a label map's outline."""
    if not isinstance(source, np.ndarray) and is_shape(source):
        return read_shape(source, f"surface {number}" if isinstance(source, Mesh) else str(source)), False
    marked = read_image(source, name=f"label map {number}")
    if isinstance(source, np.ndarray):
        if source.shape != image.data.shape:
            raise InputError(f"{marked.name} is a bare array, so it needs its image's shape, {image.data.shape}.")
        marked = replace(marked, affine=image.affine)
    if marked.space.dim != image.space.dim:
        raise InputError(f"{marked.name} is {marked.space.dim}-D, and {image.name} is {image.space.dim}-D.")
    warn_if_headers_differ(marked, image)
    return outline(_without_islands(_chosen(marked, labels)), device), True


def read_scan(
    pair: Sequence[Any], number: int, labels: Sequence[int], device: Device, first: Scan | None = None
) -> Scan:
    """From an image and its label map or surface. Of a label map, `labels` count, or else all but zero.

    A slice is seen from the same side as the cohort's `first`: near 45°, its own coordinates could mirror it.
    """
    image = read_image(pair[0], name=f"image {number}")
    if first and image.space.dim != first.space.dim:
        raise InputError(f"{image.name} is {image.space.dim}-D, and {first.name} is {first.space.dim}-D.")
    image = replace(image, partner=first.space if first else None)
    mesh, is_outline = _drawn(pair[1], number, image, labels, device)
    if text := misplacement(mesh.used_points, image.space, mesh.name, image.name):
        raise InputError(
            f"{mesh.name} lies mostly outside {image.name}. Compare their headers." if is_outline else text
        )
    surface = Surface(mesh, image.space, device)
    if not surface.is_closed:
        wanted = "contour" if image.space.dim == 2 else "surface"
        raise InputError(
            f"{mesh.name} is not a closed {wanted}, which training on the {image.space.dim}-D {image.name} needs. "
            "Close it, or give a label map."
        )
    warn_if_two_valued(image, mesh.name)
    doubt = warn_if_cut if is_outline else warn_if_swapped
    doubt(surface, image, Layer.of(image, None, device))
    used, cells = np.unique(surface.cells, return_inverse=True)
    cells = cells.reshape(surface.cells.shape)
    return Scan(pair[0], image.name, mesh.name, image.space, surface.points[used], cells, is_outline)
