"""A route's map itself on a grid: its displacement field, and its Jacobian determinant."""

import itertools
from pathlib import Path

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import lattice
from priorwarp.files.fields import VectorField, write_field
from priorwarp.files.frames import FLIP
from priorwarp.files.staging import staged_file
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.jacobian import determinants
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.results.resampling import Leg, link, origins
from priorwarp.results.route import Route
from priorwarp.results.stored import report_inverse


def _shifts(legs: list[Leg], grid: Grid, frame: np.ndarray, less: np.ndarray, device: Device) -> Array:
    """`frame` times each voxel's origin, minus `less` times its index."""
    positions, misses = origins(legs, grid, frame)
    if misses is not None:
        report_inverse(misses, legs[0].source, "voxels")
    positions -= lattice(grid.shape, less, device)
    return positions


def field_on(route: Route, space: Space, output: Path | None, overwrite: bool) -> VectorField:
    """From each voxel to where its data comes from. Between slices in two planes, only the file has the height."""
    with route.started() as routes:
        legs, to_lps = next(routes), FLIP @ space.embedding
        device, grid = legs[0].warp.device, space.grid_in(route.target).reversed()
        lps = _shifts(legs, grid, FLIP @ route.source.embedding, to_lps @ space.grid.reversed().affine, device)
        if output is not None:
            with staged_file(output, overwrite) as staged:
                write_field(staged, lps, space, space.is_flat_xy and route.source.is_flat_xy)
        return VectorField(space, np.moveaxis(mix(to_lps[:3, :-1].T, lps, device).T, -1, 0))


def jacobian_on(route: Route, space: Space) -> Image:
    """Volume in the source for each unit of volume at the voxel, by central differences between voxels."""
    with route.started() as routes:
        legs = next(routes)
        device, grid = legs[0].warp.device, space.grid_in(route.target).reversed()
        values = determinants(_shifts(legs, grid, grid.inverse, np.eye(grid.dim + 1), device), device)
    # Two runs may see one slice from opposite sides.
    for before, after in itertools.pairwise(legs):
        values *= np.sign(np.linalg.det(link(before.target, after.source)))
    return Image(values.T.reshape(space.shape), space.affine, "the Jacobian")
