"""A cohort's deformation fields, from files and run folders, on one grid."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.fields import VectorField, read_field
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Space
from priorwarp.results.stored import Run, read_summary
from priorwarp.warning import warn

_VELOCITY, _WARP = "velocity.nii.gz", "warp.nii.gz"


def _folder(source: Any) -> Path | None:
    if isinstance(source, Run):
        return source.folder
    return Path(source) if isinstance(source, str | os.PathLike) and Path(source).is_dir() else None


def _is_run(source: Any) -> bool:
    return isinstance(source, Run) or _folder(source) is not None


def _has_velocity(run: Any) -> bool:
    folder = _folder(run)
    if folder and not read_summary(folder):
        raise InputError(f"{folder}: expected the folder of a finished run. For files in it, give {folder / '*'}.")
    return folder is not None and (folder / _VELOCITY).exists()


def _kind_of_file(name: str, given: str | None) -> str:
    path = Path(name)
    if path.name in (_VELOCITY, _WARP) and read_summary(path.parent):
        known = "velocity" if path.name == _VELOCITY else "displacement"
        if given not in (None, known):
            raise InputError(f"{name} is a run's {known}, and a {given} was expected. Give the run's folder.")
        return known
    return given or ("velocity" if path.name == _VELOCITY else "displacement")


def common_kind(sources: Sequence[Any], names: Sequence[str], given: str | None, alignment: str) -> str:
    """Whether the fields are "velocity" or "displacement". Run folders give their velocity if all have one."""
    files = {name: _kind_of_file(name, given) for s, name in zip(sources, names, strict=True) if not _is_run(s)}
    lacking = [name for s, name in zip(sources, names, strict=True) if _is_run(s) and not _has_velocity(s)]
    example = {kind: name for name, kind in reversed(files.items())}
    if len(example) > 1:
        raise InputError(
            f"{example['velocity']} is a velocity, and {example['displacement']} is taken for a displacement. "
            "Give fields of one kind, and name it with --kind."
        )
    kind = given or next(iter(example), "displacement" if lacking else "velocity")
    if kind == "velocity" and lacking:
        raise InputError(f"{lacking[0]}: expected a run under the velocity transform, which leaves a {_VELOCITY}.")
    if kind == "velocity" and alignment != "none":
        raise InputError("Velocities cannot be aligned. Leave out --alignment: run folders hold no pose anyway.")
    doubtful = [name for name in files if "veloc" in Path(name).name.lower()]
    if doubtful and given is None and kind == "displacement":
        warn(f"{doubtful[0]} is taken for a displacement. If it is a velocity, pass --kind velocity.")
    posed = [name for name in files if Path(name).name == _WARP and read_summary(Path(name).parent)]
    if posed and alignment == "none":
        warn(f"{posed[0]} includes its run's pose, which the model takes for variation. Run folders leave it out.")
    return kind


def read_subject(source: Any, kind: str, convention: str | None) -> tuple[VectorField, Space | None]:
    """The field, and its fixed image's space if it is a run's. A run's field is without the pose."""
    if not _is_run(source):
        return read_field(source, convention), None
    run = source if isinstance(source, Run) else Run.open(source)
    if kind == "velocity" and run.folder:
        return read_field(run.folder / _VELOCITY), run.fixed
    vectors = np.tensordot(run.control.axes.astype(np.float32), run.displacement, 1)
    return VectorField(run.fixed.holding(run.control), vectors, str(run.folder)), run.fixed


def is_same(a: Space, b: Space) -> bool:
    """Whether two spaces have the same voxels. Slices may lie at different heights."""
    if a.grid.shape != b.grid.shape or not np.allclose(a.frame[:3, :3], b.frame[:3, :3], atol=1e-4):
        return False
    return np.allclose(a.grid.corners().points(), b.grid.corners().points(), rtol=0, atol=0.01 * a.grid.spacing.min())


def space_of(grid: Grid) -> Space:
    """A space whose working grid is this one: in 2-D, an axial slice."""
    affine, kept = np.eye(4), [*range(grid.dim), 3]
    affine[np.ix_(kept, kept)] = grid.affine
    return Space(grid.shape, affine)


def at_spacing(space: Space, spacing: float | None) -> Space:
    """The same box with voxels of about `spacing` mm, but never finer than they are."""
    if spacing is None:
        return space
    return space.holding(space.grid.resized(np.clip(np.round(space.grid.extent / spacing), 2, space.grid.shape)))


def vectors_on(space: Space, owner: str, field: VectorField, name: str) -> np.ndarray:
    """The field at the nodes of `owner`'s space, shaped (dim, nodes)."""
    if field.space.dim != space.dim:
        raise InputError(f"{name}: expected a {space.dim}-D field, as {owner} is, and found a {field.space.dim}-D one.")
    if not np.allclose(field.space.frame[:3, :3], space.frame[:3, :3], atol=1e-4):
        raise InputError(f"{name}: its plane is not parallel to that of {owner}. Fields must share one fixed space.")
    if is_same(field.space, space):
        return field.vectors.reshape(space.dim, -1)
    nodes = space.grid.points().reshape(-1, space.dim)
    if (covered := field.space.grid.contains(nodes).mean()) < 0.5:
        raise InputError(f"{name} covers {covered:.0%} of the grid of {owner}. Fields must share one fixed space.")
    if covered < 1:
        warn(f"{name} covers {100 * covered // 1:.0f}% of the grid of {owner}. Beyond that, its edge values stand in.")
    return field(nodes).T
