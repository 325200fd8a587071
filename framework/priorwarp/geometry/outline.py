"""Between label maps and closed surfaces."""

import numpy as np

from priorwarp.compute.linear import blur
from priorwarp.compute.sampling import lattice
from priorwarp.errors import InputError
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.surface import Surface
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array

_BLUR = 0.6
"""In voxels. It takes the steps out of an outline, and keeps a sheet one voxel thick."""


def outline(labels: Image, device: Device) -> Mesh:
    """The closed surface, or contour, around all that is not zero."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges2D, vtkFlyingEdges3D

    from priorwarp.files.polydata import to_arrays

    values, space = np.nan_to_num(labels.values), labels.space
    inside = values != 0
    if inside.all() or not inside.any() or (values != values.round()).any() or (values[1:] != values[:-1]).mean() > 0.3:
        raise InputError(
            f"{labels.name}: expected a label map, whose whole numbers are zero outside the object. To fit a surface "
            "to an image's intensities, train an active shape model with `priorwarp model train`."
        )
    found = np.argwhere(inside)
    box = tuple(slice(low, high + 1) for low, high in zip(found.min(axis=0), found.max(axis=0), strict=True))
    padded = device.asarray(np.pad(inside[box], 3))
    smooth = blur(padded.shape, _BLUR, device).apply(padded)
    image, contour = vtkImageData(), vtkFlyingEdges3D() if space.dim == 3 else vtkFlyingEdges2D()
    image.SetDimensions(*(*padded.shape, 1)[:3])
    image.GetPointData().SetScalars(numpy_to_vtk(device.to_host(smooth).ravel(order="F"), deep=True))
    contour.SetInputData(image)
    contour.SetValue(0, 0.49)
    contour.Update()
    if not contour.GetOutput().GetNumberOfPoints():
        raise InputError(f"{labels.name}: its labels are too small to have an outline.")
    indices, cells = to_arrays(contour.GetOutput())
    points = space.grid.to_world(indices[:, : space.dim] + found.min(axis=0) - 3)
    return Mesh(transformed(space.embedding, points), cells, labels.name)


def enclosed(surface: Surface, moved: Array, space: Space) -> np.ndarray:
    """Whether each voxel's centre is within a closed surface whose vertices (dim, n) are at these voxel indices."""
    device, grid = surface.device, space.grid
    ends = device.to_host(moved.min(axis=1)), device.to_host(moved.max(axis=1))
    low, high = np.maximum(np.ceil(ends[0]), 0).astype(int), np.minimum(np.floor(ends[1]) + 1, grid.shape).astype(int)
    result = np.zeros(grid.shape, bool)
    if (high > low).all():
        shape = tuple((high - low).tolist())
        centres = lattice(shape, np.eye(grid.dim + 1), device).reshape(grid.dim, -1)
        inside = surface.encloses(centres, moved - device.asarray(low[:, None]))
        result[tuple(map(slice, low, high))] = device.to_host(inside).reshape(shape)
    return result.reshape(space.shape)
