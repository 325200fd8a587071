"""Meshes whose geometry is known."""

import numpy as np
from scipy.spatial import ConvexHull

from priorwarp import Mesh


def sphere(count=600, radius=1.0):
    """Its triangles are wound either way."""
    heights, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    points = np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(angles), np.sqrt(1 - heights**2) * np.sin(angles), heights]
    )
    return Mesh(radius * points, ConvexHull(points).simplices)


def bone(count=900):
    """Lumpy, about 90 mm long, and with no symmetry."""
    ball = sphere(count)
    x, y, z = ball.points.T
    lumps = 1 + 0.25 * np.sin(3 * z + 1) * x + 0.2 * np.cos(4 * z) + 0.25 * np.maximum(y + z, 0) ** 2 * x
    return Mesh(ball.points * np.column_stack([18 * lumps, 13 * lumps, 45 + 0 * z]), ball.cells)


def ring(count=200, radius=lambda angles: 20 + 0 * angles):
    angles = np.arange(count) * 2 * np.pi / count
    points = radius(angles)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return Mesh(points, np.column_stack([np.arange(count), np.roll(np.arange(count), -1)]))


def moved(mesh, function):
    return Mesh(function(mesh.points), mesh.cells)


def part(mesh, is_kept):
    """The cells whose vertices are all kept. The other vertices stay, loose."""
    return Mesh(mesh.points, mesh.cells[is_kept[mesh.cells].all(axis=1)])


def distances(points, mesh):
    """By VTK."""
    from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

    from priorwarp.files.polydata import from_arrays

    measure = vtkImplicitPolyDataDistance()
    measure.SetInput(from_arrays(mesh.points, mesh.cells, {}))
    return np.abs([measure.EvaluateFunction(*point) for point in points])
