"""Subjects as vectors at the points of one reference."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from priorwarp.errors import InputError, expected_one_of
from priorwarp.files.fields import VectorField
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.memory import require_memory
from priorwarp.models import fields, shapes
from priorwarp.progress import Advance
from priorwarp.results.stored import Run
from priorwarp.warning import warn

if TYPE_CHECKING:
    from priorwarp.models.model import StatisticalModel

ALIGNMENTS = ("none", "rigid", "similarity")
KINDS = ("displacement", "velocity")


@dataclass(frozen=True, eq=False)
class Cohort:
    reference: Mesh | Space
    kind: str
    alignment: str
    names: list[str]
    vectors: np.ndarray
    """(subjects, dim, points) in mm, float32: each one's field, or its aligned points less the reference's."""


def positions(reference: Mesh | Space, dim: int) -> np.ndarray:
    """The reference's points (n, dim) in working coordinates."""
    if isinstance(reference, Space):
        return reference.grid.points().reshape(-1, dim)
    return reference.points[:, reference.axes] if dim == 2 else reference.points


def listed(sources: Any) -> tuple[list[Any], list[str]]:
    """The subjects, and what messages and tables call each."""
    is_many = isinstance(sources, Iterable) and not isinstance(sources, str) and not shapes.is_shape(sources)
    found, names = list(sources) if is_many else [sources], []
    for number, source in enumerate(found, 1):
        name = source.folder if isinstance(source, Run) else source
        name = str(name) if isinstance(name, str | os.PathLike) else getattr(source, "name", "the subject")
        if isinstance(source, str | os.PathLike) and not os.path.exists(source):  # noqa: PTH110
            raise InputError(f"{source}: no such file or folder.")
        if not isinstance(source, str | os.PathLike | Run | VectorField) and not shapes.is_shape(source):
            raise InputError(
                f"Subject {number}: expected a path, Run, VectorField, Mesh, Points or an array (n, 2 or 3), "
                f"found {type(source).__name__} {getattr(source, 'shape', '')}".rstrip()
                + "."
            )
        # Objects that nobody has named are "the mesh", "the points" and so on.
        names.append(f"subject {number}" if name.startswith("the ") and not isinstance(source, str) else name)
    return found, names


def check_choice(key: str, value: str | None, valid: Sequence[str]) -> None:
    if value is not None and value not in valid:
        raise InputError(f"{key}: {expected_one_of(value, valid)}")


def check_memory(rows: int, values: int, remedy: str) -> None:
    """Refuse a job that holds this many float32 rows, and a few in float64 as it works."""
    require_memory(4 * values * (rows + 16), "The model", remedy)


def _check_sort(sources: Sequence[Any], names: Sequence[str], are_shapes: bool, owner: str) -> None:
    for source, name in zip(sources, names, strict=True):
        if shapes.is_shape(source) != are_shapes:
            expected = "a mesh or a point file" if are_shapes else "a field or a run folder"
            raise InputError(f"{name}: expected {expected}, to go with {owner}.")


def _read_shape(source: Any, name: str) -> Mesh:
    shape = shapes.read_shape(source, name)
    if not np.ptp(shape.points, axis=0).any():
        raise InputError(f"{name}: expected a shape, and found all its points in one place.")
    return shape


def gather_shapes(sources: Sequence[Any], names: list[str], alignment: str, advance: Advance) -> Cohort:
    """The first shape is the reference. Shapes that all lie in planes of one orientation are aligned within them."""
    _check_sort(sources, names, True, names[0])
    reference = _read_shape(sources[0], names[0])
    check_memory(7 * len(sources), reference.points.size, "Use fewer vertices.")
    found, is_planar = [], len(reference.axes) == 2
    for source, name in zip(sources, names, strict=True):
        shape = _read_shape(source, name)
        found.append(shapes.corresponding(shape, reference))
        is_planar &= shape.axes == reference.axes
        advance(len(found) / len(sources))
    found = [points[:, reference.axes] for points in found] if is_planar else found
    vectors = np.array([(points - found[0]).T for points in shapes.aligned(found, alignment)], dtype=np.float32)
    return Cohort(reference, "shape", alignment, names, np.ascontiguousarray(vectors))


def gather_fields(
    sources: Sequence[Any],
    names: list[str],
    alignment: str,
    advance: Advance,
    kind: str | None,
    convention: str | None,
    spacing: float | None = None,
    model: "StatisticalModel | None" = None,
) -> Cohort:
    """On the grid of `model`, or else on the first field's at `spacing`."""
    owner = model.name if model else names[0]
    _check_sort(sources, names, False, owner)
    kind = fields.common_kind(sources, names, kind, alignment)
    first_run: list[tuple[Space, str]] = []
    for row, (source, name) in enumerate(zip(sources, names, strict=True)):
        field, fixed = fields.read_subject(source, kind, convention)
        if row == 0:
            given = model.reference if model else None
            first, space = field.space, given if isinstance(given, Space) else fields.at_spacing(field.space, spacing)
            remedy = "Give fewer subjects." if model else f"Pass --spacing {2 * space.grid.spacing.max():.2g} or more."
            check_memory(len(sources) * (1 if model else 2), space.dim * space.grid.size, remedy)
            vectors = np.empty((len(sources), space.dim, space.grid.size), dtype=np.float32)
        if fixed and not first_run:
            first_run.append((fixed, name))
        if fixed and not fields.is_same(fixed, first_run[0][0]):
            raise InputError(
                f"{name}: its fixed image has other voxels than that of {first_run[0][1]}. "
                "Register every subject as the moving image, to one fixed image."
            )
        vectors[row] = fields.vectors_on(space, owner, field, name)
        if not fixed and not fields.is_same(field.space, first):
            warn(f"{name} is not on the grid of {names[0]}. It is resampled, as a field on the same fixed anatomy.")
        if alignment != "none":
            nodes = positions(space, space.dim)
            moved = nodes + vectors[row].T
            vectors[row] = (transformed(shapes.pose(moved, nodes, alignment), moved) - nodes).T
        advance((row + 1) / len(sources))
    return Cohort(space, kind, alignment, names, vectors)


def posed_shape(model: "StatisticalModel", source: Any, name: str, alignment: str) -> tuple[np.ndarray, np.ndarray]:
    """A shape's vectors (dim, points) once it is aligned to the model's mean, and the matrix that aligned it."""
    _check_sort([source], [name], True, model.name)
    assert isinstance(model.reference, Mesh)
    shape, origin = _read_shape(source, name), model.points
    points = shapes.corresponding(shape, model.reference)
    if model.dim == 2:
        if shape.axes != model.reference.axes:
            raise InputError(f"{name}: expected a flat shape, parallel to the plane in which {model.name} lies.")
        points = points[:, shape.axes]
    pose = shapes.pose(points, origin + model.offsets.T, alignment)
    return (transformed(pose, points) - origin).T, pose


def gather_for(
    model: "StatisticalModel", subjects: Any, alignment: str | None, convention: str | None, advance: Advance
) -> Cohort:
    """Subjects on an existing model's reference. By default they are aligned as its own were."""
    check_choice("alignment", alignment, ALIGNMENTS)
    (sources, names), alignment = listed(subjects), alignment or model.alignment
    if model.kind != "shape":
        return gather_fields(sources, names, alignment, advance, model.kind, convention, model=model)
    vectors = np.empty((len(sources), *model.offsets.shape), dtype=np.float32)
    for row, (source, name) in enumerate(zip(sources, names, strict=True)):
        vectors[row] = posed_shape(model, source, name, alignment)[0]
        advance((row + 1) / len(sources))
    return Cohort(model.reference, model.kind, alignment, names, vectors)
