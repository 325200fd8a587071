"""Where the voxels of a grid come from, through one map or several, and an image's values there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import Sampling, lattice
from priorwarp.errors import InputError
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.inverse import preimages
from priorwarp.geometry.resample import labels_at, values_at
from priorwarp.geometry.warp import Warp
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.results.stored import report_inverse


@dataclass(frozen=True, eq=False)
class Leg:
    """One map, as it carries data from `source` `to` "fixed" or "moving", which is `target`."""

    warp: Warp
    to: str
    source: Space
    target: Space


def link(source: Space, target: Space) -> np.ndarray:
    """The homogeneous matrix between two spaces' working coordinates. In 2-D it projects."""
    return (np.linalg.inv(target.frame) @ source.embedding)[[*range(source.dim), 3]]


def grid_on(space: Space, other: Space, name: str) -> Grid:
    """The voxels of `space` in the working coordinates of a run's."""
    if space.dim != other.dim:
        raise InputError(f"{name} is {space.dim}-D, and the run is {other.dim}-D.")
    if abs(np.linalg.det(link(space, other))) < 0.9:
        raise InputError(f"{name}: its slice is not parallel to the one that was registered.")
    return space.grid_in(other)


def _moved(affine: np.ndarray, positions: Array, device: Device) -> Array:
    result = mix(affine[:-1, :-1], positions, device)
    result += device.asarray(affine[:-1, -1]).reshape(-1, *(1,) * (positions.ndim - 1))
    return result


def _spans(control: Grid, grid: Grid) -> bool:
    return grid.is_parallel(control) and all(
        axis.min() > -1e-4 and axis.max() < n - 1 + 1e-4
        for axis, n in zip(grid.coordinates_in(control), control.shape, strict=True)
    )


def origins(legs: Sequence[Leg], grid: Grid, frame: np.ndarray) -> tuple[Array, np.ndarray | None]:
    """`frame` times the point of the first source from which the legs carry data to each voxel of the last target.

    Also each voxel's largest residual in mm, if any map was inverted. Files store the first axis fastest, so give
    the grid reversed: whole images then need no transposing.
    """
    positions, worst, device, last = None, None, legs[0].warp.device, legs[-1]
    space, matrix = last.target, grid.affine
    for leg in reversed(legs):
        warp = leg.warp.reversed()
        if len(legs) == 1 and leg.to == "fixed" and _spans(warp.control, grid):
            return warp.on(grid, frame), None
        sides = warp.control.affine, warp.pose @ warp.control.affine
        entry, exit = sides if leg.to == "fixed" else sides[::-1]
        inward = np.linalg.inv(entry) @ link(space, leg.target) @ matrix
        positions = lattice(grid.shape, inward, device) if positions is None else _moved(inward, positions, device)
        if leg.to == "fixed":
            positions += Sampling(warp.control.shape, positions, device).apply(warp.displacement)
        else:
            positions, residuals = preimages(warp.displacement, positions, device)
            misses = device.to_host(residuals) * float(warp.control.spacing.max())
            worst = misses if worst is None else np.maximum(worst, misses)
        space, matrix = leg.source, exit
    return _moved(frame @ matrix, positions, device), worst


def carried_each(
    routes: Iterable[Sequence[Leg]], images: Sequence[Image], target: Space, order: int, labels: bool
) -> Iterator[np.ndarray]:
    """Along each route, the values of each image on `target`'s grid. They share a grid, and are zero beyond it.

    The inverse's residual is reported once, after the last.
    """
    worst = None
    for legs in routes:
        device, source = legs[0].warp.device, legs[0].source
        frame = grid_on(images[0].space, source, images[0].name).reversed().inverse
        positions, misses = origins(legs, target.grid_in(legs[-1].target).reversed(), frame)
        worst = misses if worst is None or misses is None else np.maximum(worst, misses)
        for image in images:
            yield (labels_at if labels else values_at)(image.values.T, positions, order, device).T.reshape(target.shape)
    if worst is not None:
        report_inverse(worst, source, "voxels")


def resampled_each(
    warps: Iterable[Warp], image: Image, source: Space, target: Space, to: str, labels: bool
) -> Iterator[np.ndarray]:
    """The same for one image under each of some single maps, linearly or by nearest neighbour."""
    return carried_each(([Leg(warp, to, source, target)] for warp in warps), [image], target, int(not labels), labels)
