"""ITK's and ANTs' transforms. Like our maps, they take points of the fixed space to the moving one."""

import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from priorwarp.errors import InputError
from priorwarp.files import itk
from priorwarp.files.fields import VectorField, field_of, read_field
from priorwarp.files.frames import FLIP
from priorwarp.files.images import reading
from priorwarp.geometry.grid import homogeneous

SUFFIXES = (".mat", ".tfm", ".txt", ".h5", ".hdf5", ".xfm")
_SAMPLES_PER_CELL, _MOST_SAMPLES = 8, 500_000

Part = np.ndarray | VectorField
"""A homogeneous matrix in RAS mm, 3 × 3 if it is 2-D, or a field of displacements."""


def _matrix(transform: sitk.Transform) -> np.ndarray:
    """Found from where it takes points, which suits every kind of parameter and any centre of rotation."""
    dim = transform.GetDimension()
    origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(dim + 1, dim, -1).tolist())
    flip = FLIP[np.ix_(*[[*range(dim), 3]] * 2)]
    return flip @ homogeneous((ends - origin).T, origin) @ flip


def _sampled(spline: sitk.BSplineTransform) -> sitk.Image:
    """At the centres of small cells, since ITK's splines drop to zero on their domain's very edge."""
    cells, dim = np.array(spline.GetTransformDomainMeshSize()), spline.GetDimension()
    shape = cells * int(np.clip((_MOST_SAMPLES / cells.prod()) ** (1 / dim), 2, _SAMPLES_PER_CELL))
    spacing, direction = spline.GetTransformDomainPhysicalDimensions() / shape, spline.GetTransformDomainDirection()
    origin = spline.GetTransformDomainOrigin() + np.reshape(direction, (dim, dim)) @ spacing / 2
    return sitk.TransformToDisplacementField(
        spline, sitk.sitkVectorFloat32, shape.tolist(), origin.tolist(), spacing.tolist(), direction
    )


def parts_of(transform: sitk.Transform, name: str) -> list[Part]:
    """In the order in which they move a point."""
    transform = transform.Downcast()
    if isinstance(transform, sitk.CompositeTransform):
        members = map(transform.GetNthTransform, reversed(range(transform.GetNumberOfTransforms())))
        return [part for member in members for part in parts_of(member, name)]
    if isinstance(transform, sitk.BSplineTransform):
        return [field_of(*itk.vectors_of(_sampled(transform)), "lps", name)]
    if isinstance(transform, sitk.DisplacementFieldTransform):
        return [field_of(*itk.vectors_of(transform.GetDisplacementField()), "lps", name)]
    if not transform.IsLinear():
        raise InputError(f"{name}: expected linear, B-spline or field transforms; found a {transform.GetName()}.")
    matrix = _matrix(transform)
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:-1, :-1]) < len(matrix) - 1:
        raise InputError(f"{name}: its matrix is singular or not finite.")
    return [matrix]


def read_transform(source: str | os.PathLike[str], convention: str | None = None) -> list[Part]:
    """The parts of a transform's file, or a displacement field as `read_field` reads it."""
    if (path := Path(source)).suffix.lower() not in SUFFIXES:
        return [read_field(path, convention)]
    with reading(path, "an ITK transform"):
        return parts_of(sitk.ReadTransform(str(path)), str(path))
