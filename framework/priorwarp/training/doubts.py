"""Signs that labels or a surface do not suit their image, although they lie in it."""

import numpy as np

from priorwarp.files.frames import FLIP
from priorwarp.files.placement import READ_AS_LPS, misplacement
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Image
from priorwarp.geometry.profiles import ProfileReader
from priorwarp.geometry.surface import Surface
from priorwarp.inference.layer import Layer
from priorwarp.inference.sources import seen_cells, size_of
from priorwarp.models.appearance import SAMPLES, steps_for
from priorwarp.warning import warn

_CELLS = 1000


def _sharpness(corners: np.ndarray, layer: Layer, step: float) -> float:
    """How much more the image changes across cells, given as corners (cells, dim, dim), than a few steps away."""
    read = ProfileReader(layer, corners.reshape(-1, layer.grid.dim), step, SAMPLES, np.ones(len(corners)))
    values = read(layer.device.asarray(transformed(read.frame, corners).T)).values
    changes = (np.diff(layer.device.to_host(values), axis=0) ** 2).mean(axis=1)
    return float(changes[3:5].mean() / (changes[[0, 1, -2, -1]].mean() + 1e-6))


def warn_if_swapped(surface: Surface, image: Image, layer: Layer) -> None:
    space, cells = image.space, surface.cells[:: len(surface.cells) // _CELLS + 1]
    swapped = surface.mesh.points @ FLIP[:3, :3]
    if misplacement(swapped[cells.ravel()], space, surface.name):
        return
    step = steps_for(size_of(surface.mesh, space.dim), space.grid.spacing.min())[0]
    other = space.from_world(swapped)[:, : space.dim]
    if _sharpness(other[cells], layer, step) > 2 * _sharpness(surface.points[cells], layer, step):
        warn(f"{surface.name} follows the edges in {image.name} far better with RAS and LPS swapped. {READ_AS_LPS}")


def warn_if_headers_differ(labels: Image, image: Image) -> None:
    own, grid = labels.space.grid_in(image.space), image.space.grid
    corners = (np.array(list(np.ndindex((2,) * grid.dim)))) * (np.array(grid.shape) - 1)
    if own.shape == grid.shape and abs(grid.to_index(own.to_world(corners)) - corners).max() > 0.1:
        warn(
            f"{labels.name} has the shape of {image.name}, but its header puts the voxels elsewhere. "
            "The headers are believed, so check that both are right."
        )


def warn_if_cut(surface: Surface, image: Image, layer: Layer) -> None:
    if share := (~seen_cells(surface.mesh, image.space, layer)).mean():
        warn(
            f"{surface.name}: {share:.0%} of its outline is at the edge of {image.name}. "
            "If the structure is cut off there, the model learns the cut as anatomy."
        )


def warn_if_two_valued(image: Image, labels_name: str) -> None:
    """No error, since a synthetic scan may be so: Scalismo's are."""
    values = image.data[np.isfinite(image.data)]
    if values.size and ((values == values.min()) ^ (values == values.max())).all():
        warn(f"{image.name} has only two values, like a label map. Is it the scan that {labels_name} was drawn on?")
