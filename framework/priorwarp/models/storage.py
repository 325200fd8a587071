"""Model files: statismo's tree, and a group of our own for what that cannot say."""

import os
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from priorwarp.errors import InputError, OutputError
from priorwarp.files import statismo
from priorwarp.files.staging import check_free, probing, staged_file
from priorwarp.files.trees import Tree, in_memory, open_tree
from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.geometry.image import Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.models.appearance import Appearance
from priorwarp.models.fields import space_of
from priorwarp.models.model import StatisticalModel

FORMAT_VERSION = 1


def _upright(grid: Grid) -> tuple[Grid, np.ndarray]:
    """The same nodes with their axes nearest to L, P and S, and each one's number in `grid`, first index fastest.

    Scalismo ignores a grid's direction, so only this order puts the nodes where they belong.
    """
    from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

    turn = io_orientation(homogeneous(statismo.SIGNS[: grid.dim, None] * grid.axes))
    numbers = apply_orientation(np.arange(grid.size).reshape(grid.shape), turn)
    return Grid(numbers.shape, grid.affine @ inv_ornt_aff(turn, grid.shape)), numbers.ravel(order="F")


def check_model_target(path: Path, overwrite: bool) -> None:
    if path.suffix != ".h5":
        raise OutputError(f"{path}: expected a model's name to end in .h5.")
    with probing(path):
        check_free(path, overwrite)


def write_model(model: StatisticalModel, path: Path, overwrite: bool) -> None:
    check_model_target(path, overwrite)
    reference, offsets, basis = model.reference, model.offsets, model.basis
    if isinstance(reference, Space):
        domain, order = _upright(reference.grid)
        stored = statismo.Stored(domain, offsets, basis, model.variances)
    else:
        # statismo's meshes have three coordinates, flat or not.
        lift = np.eye(3, dtype=np.float32)[:, reference.axes if model.dim == 2 else slice(None)]
        stored = statismo.Stored(reference, lift @ offsets, lift @ basis, model.variances)
        order = np.arange(len(reference.points))
    with staged_file(path, overwrite) as staged, in_memory(staged) as buffer, h5py.File(buffer, "w") as file:
        statismo.write(file, stored, order)
        own = file.create_group("priorwarp")
        own.update(formatVersion=np.int32(FORMAT_VERSION), kind=model.kind, alignment=model.alignment)
        if isinstance(reference, Space):
            own.update(shape=reference.shape, affine=reference.affine)
        elif reference.labels:
            own["labels"] = np.array([label.encode() for label in reference.labels])
        if model.appearance:
            model.appearance.write(file)


def _texts(tree: Tree, name: str, default: list[str]) -> list[str]:
    found = tree(f"priorwarp/{name}")
    return default if found is None else [text.decode() for text in np.ravel(found[()])]


def _on_grid(tree: Tree, grid: Grid) -> tuple[Space, np.ndarray]:
    """The space, and the number in it of each of the file's nodes."""
    if tree("priorwarp/affine") is None:
        return space_of(grid), np.arange(grid.size).reshape(grid.shape).ravel(order="F")
    space = Space(tuple(statismo.array(tree, "priorwarp/shape").tolist()), statismo.array(tree, "priorwarp/affine"))
    if sorted(space.grid.shape) != sorted(grid.shape):
        raise ValueError("priorwarp/shape does not match representer/size")
    return space, _upright(space.grid)[1]


def _from_tree(tree: Tree, name: str) -> StatisticalModel:
    if (own := tree("priorwarp/formatVersion")) is not None and own[()] != FORMAT_VERSION:
        raise InputError(f"{name} has format {own[()]}, and this priorwarp reads {FORMAT_VERSION}. Upgrade it.")
    stored = statismo.read(tree, name)
    offsets, basis, (alignment,) = stored.offsets, stored.basis, _texts(tree, "alignment", ["none"])
    reference: Mesh | Space
    if isinstance(stored.reference, Grid):
        (reference, order), (kind,) = _on_grid(tree, stored.reference), _texts(tree, "kind", ["displacement"])
        for vectors in (offsets, *basis):
            vectors[:, order] = vectors.copy()
    else:
        reference, kind = replace(stored.reference, name=name, labels=tuple(_texts(tree, "labels", []))), "shape"
        across = [axis for axis in range(len(offsets)) if axis not in reference.axes]
        if across and not basis[:, across].any() and not offsets[across].any():
            offsets, basis = offsets[reference.axes], basis[:, reference.axes]
    # Other tools leave rounding errors of either sign as the variances of null columns.
    variances = np.where(stored.variances > -1e-6 * stored.variances.max(), stored.variances.clip(0), stored.variances)
    return StatisticalModel(reference, offsets, basis, variances, kind, alignment, name, Appearance.read(tree, name))


def read_model(source: str | os.PathLike[str] | StatisticalModel) -> StatisticalModel:
    """Read a model of ours, statismo's (0.8, 0.9) or Scalismo's (HDF5 or HDF5/JSON). A model passes through."""
    if isinstance(source, StatisticalModel):
        return source
    if not (path := Path(source)).is_file():
        raise InputError(f"{path}: {'expected a model file, found a folder' if path.is_dir() else 'no such file'}.")
    try:
        with open_tree(path) as tree:
            return _from_tree(tree, str(path))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path}: cannot be read as a statistical model. It may be damaged, or of another kind. ({error})"
        ) from error
