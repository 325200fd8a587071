"""Shapes in correspondence, and their Procrustes alignment."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files import meshes, points
from priorwarp.geometry.grid import homogeneous, transformed
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.points import Points, paired
from priorwarp.geometry.procrustes import procrustes

_ROUNDS = 100


def is_shape(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in (*meshes.SUFFIXES, *points.SUFFIXES) and not Path(source).is_dir()
    return isinstance(source, Mesh | Points) or (isinstance(source, np.ndarray) and source.ndim == 2)


def read_shape(source: Any, name: str) -> Mesh:
    """From a mesh or point file, a `Mesh`, `Points`, or an array (n, 2 or 3) in RAS."""
    if isinstance(source, str | os.PathLike):
        is_mesh = Path(source).suffix.lower() in meshes.SUFFIXES
        source = meshes.read_mesh(source) if is_mesh else points.read_points(source)
    if isinstance(source, Points):
        if source.unplaced:
            raise InputError(f"{name}: '{source.unplaced[0][1]}' is not placed, and a shape needs every landmark.")
        return Mesh(source.coordinates, name=name, labels=source.labels)
    return (
        Mesh(source.points, source.cells, name, source.labels) if isinstance(source, Mesh) else Mesh(source, name=name)
    )


def _canonical(cells: np.ndarray) -> np.ndarray:
    ordered = np.sort(cells, axis=1)
    return ordered[np.lexsort(ordered.T)]


def corresponding(shape: Mesh, reference: Mesh) -> np.ndarray:
    """The shape's points (n, 3), in the reference's order."""
    remedy = "Shapes must be in correspondence: vertex i is the same place on each."
    if any(mesh.name.lower().endswith(".stl") for mesh in (shape, reference)):
        remedy += " STL does not store vertex numbers: save the shapes as .ply or .vtk."
    if len(shape.points) != len(reference.points):
        raise InputError(
            f"{shape.name}: expected {len(reference.points)} points, as in {reference.name}, "
            f"and found {len(shape.points)}. {remedy}"
        )
    is_comparable = shape.cells.size and reference.cells.size and not np.array_equal(shape.cells, reference.cells)
    if is_comparable and not np.array_equal(_canonical(shape.cells), _canonical(reference.cells)):
        raise InputError(f"{shape.name}: its {shape.cell_name} differ from those of {reference.name}. {remedy}")
    if shape.labels and reference.labels:
        return paired(*(Points(mesh.points, mesh.labels, mesh.name) for mesh in (reference, shape)))[1].coordinates
    return shape.points


def pose(shape: np.ndarray, target: np.ndarray, alignment: str) -> np.ndarray:
    """The homogeneous matrix that aligns points (n, dim) to their partners.

    A similarity takes the scale that leaves a residual orthogonal to the target. Aligned shapes then fill a linear
    space, so that a model's instances are aligned already.
    """
    if alignment == "none":
        return np.eye(shape.shape[1] + 1)
    matrix = procrustes(shape, target)
    if alignment == "rigid":
        return matrix
    centre = target.mean(axis=0)
    scale = np.square(target - centre).sum() / np.vdot(transformed(matrix, shape) - centre, target - centre)
    return homogeneous(scale * np.eye(len(centre)), (1 - scale) * centre) @ matrix


def _size(shape: np.ndarray) -> float:
    return float(np.sqrt(shape.var(axis=0).sum()))


def aligned(shapes: list[np.ndarray], alignment: str) -> list[np.ndarray]:
    """Generalised Procrustes alignment: each shape to the mean of all, which lies as the first shape does."""
    mean, centre, size = shapes[0], shapes[0].mean(axis=0), np.mean([_size(shape) for shape in shapes])
    for _ in range(_ROUNDS if alignment != "none" else 0):
        earlier = mean
        mean = np.mean([transformed(pose(shape, mean, alignment), shape) for shape in shapes], axis=0)
        mean = transformed(procrustes(mean, shapes[0]), mean)
        if alignment == "similarity":
            mean = centre + (mean - centre) * size / _size(mean)
        if abs(mean - earlier).max() < 1e-9 * size:
            break
    return [transformed(pose(shape, mean, alignment), shape) for shape in shapes]
