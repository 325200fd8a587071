"""Vector fields. They are written as ITK, ANTs and greedy read them: NIfTI of intent 1007, float32, in LPS mm."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import nibabel
import numpy as np

from priorwarp.errors import InputError, expected_one_of
from priorwarp.files import nifti
from priorwarp.files.frames import FLIP
from priorwarp.files.images import NIBABEL_SUFFIXES, check_shape, reading, trusted_header
from priorwarp.files.staging import staged_file
from priorwarp.geometry.image import Image, Space

CONVENTIONS = ("lps", "ras", "voxels")
_INTENTS = {1007: "lps", 1006: "ras"}
_BYTES_PER_VOXEL = 48


@dataclass(frozen=True, eq=False)
class VectorField:
    """Vectors (dim, *space.grid.shape) in mm, along the space's working axes: RAS, for a volume."""

    space: Space
    vectors: np.ndarray
    name: str = "the field"
    suffix: ClassVar[str] = ".nii.gz"

    def __post_init__(self) -> None:
        vectors, shape = np.ascontiguousarray(self.vectors, dtype=np.float32), (self.space.dim, *self.space.grid.shape)
        if vectors.shape != shape:
            raise InputError(f"{self.name}: expected vectors of shape {shape}, found {vectors.shape}.")
        if not np.isfinite(vectors).all():
            raise InputError(f"{self.name}: some vectors are NaN or infinite.")
        object.__setattr__(self, "vectors", vectors)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(n, dim) at points (n, dim): linear between the voxels, and the edge's value beyond them."""
        if points.shape[1] != self.space.dim:
            raise InputError(f"{self.name} is {self.space.dim}-D, and is being used in {points.shape[1]}-D.")
        grid = self.space.grid
        indices = np.clip(grid.to_index(points), 0, last := np.subtract(grid.shape, 1))
        low, result = indices.astype(int), np.zeros((grid.dim, len(points)))
        # SciPy's map_coordinates does this too, but takes longer to import than a small fit takes.
        for corner in np.ndindex((2,) * grid.dim):
            weights = np.where(corner, indices - low, 1 - (indices - low)).prod(axis=1)
            result += weights * self.vectors[:, *np.minimum(low + corner, last).T]
        return result.T

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        lps = np.tensordot((FLIP @ self.space.embedding)[:3, :-1].astype(np.float32), self.vectors, 1)
        with staged_file(Path(path), overwrite) as staged:
            write_field(staged, np.moveaxis(lps, 0, -1).T, self.space, self.space.is_flat_xy)


def _stored(path: Path) -> tuple[np.ndarray, np.ndarray, str | None]:
    """The vectors (*shape, components), the affine, and the convention if the file says which."""
    if not path.name.lower().endswith(NIBABEL_SUFFIXES):
        from priorwarp.files import itk

        return *itk.read_vectors(path, lambda shape: check_shape(shape, str(path), _BYTES_PER_VOXEL)), "lps"
    return _of_nibabel(nibabel.load(path, mmap=False), str(path))


def _of_nibabel(image: Any, name: str) -> tuple[np.ndarray, np.ndarray, str | None]:
    check_shape(image.shape, name, _BYTES_PER_VOXEL)
    data, header = np.asarray(image.dataobj, dtype=np.float32), image.header
    # NiftyReg marks its fields as ITK does, and means RAS.
    is_marked = data.ndim == 5 and not header["intent_name"].item().startswith(b"NREG")
    convention = _INTENTS.get(int(header["intent_code"])) if is_marked else None
    data = data[:, :, :, 0] if data.ndim == 5 and data.shape[3] == 1 else data
    return data, nifti.header_affine(header, name, trusted_header.get()), convention


def read_field(source: Any, convention: str | None = None) -> VectorField:
    """From a file or a NIfTI image. `convention` is "lps", "ras" or "voxels", for one that does not say."""
    if isinstance(source, VectorField):
        return source
    if convention not in (None, *CONVENTIONS):
        raise InputError(f"convention: {expected_one_of(convention, CONVENTIONS)}")
    if isinstance(source, nibabel.Nifti1Pair):
        data, affine, marked = _of_nibabel(source, path := source.get_filename() or "the field")
    else:
        with reading(path := Path(source), "a vector field"):
            data, affine, marked = _stored(path)
    return field_of(data, affine, convention or marked, str(path))


def field_of(data: np.ndarray, affine: np.ndarray, convention: str | None, name: str) -> VectorField:
    """From vectors shaped (*shape, components)."""
    if data.ndim not in (3, 4) or data.shape[-1] not in (2, 3):
        raise InputError(f"{name}: expected a field, with 2 or 3 values for each voxel; found shape {data.shape}.")
    if not convention:
        raise InputError(
            f"{name} does not say what its vectors mean. Name its convention: lps (ITK), ras (NiftyReg) or voxels "
            "(VoxelMorph, Learn2Reg)."
        )
    space, count = Image(data[..., 0], affine, name).space, data.shape[-1]
    if count == 2 and not (space.dim == 2 and (space.is_flat_xy or convention == "voxels")):
        raise InputError(f"{name}: expected 3 values for each voxel. Two suit only an axial slice.")
    steps = affine[:3, :3] if count == 3 else affine[:3, space.spanning]
    to_ras = {"lps": FLIP[:3, :count], "ras": np.eye(3, count), "voxels": steps}[convention]
    vectors = np.tensordot((space.embedding[:3, :-1].T @ to_ras).astype(np.float32), data, (1, -1))
    return VectorField(space, vectors.reshape(space.dim, *space.grid.shape), name)


def write_field(path: Path, vectors: np.ndarray, space: Space, flat: bool) -> None:
    """Write LPS vectors shaped (3, *reversed grid shape). If `flat`, as a 2-D field, which drops their z."""
    affine, data = space.full_affine, vectors.T.reshape((*space.shape3, 1, 3), order="F")
    if flat:
        data = data[..., :2]
    elif space.shape3[2] == 1:
        # ITK takes a field whose last axis is a singleton for 2-D. With that axis in the middle it stays 3-D.
        affine, data = affine[:, [0, 2, 1, 3]], data.swapaxes(1, 2)
    nifti.write(path, data, affine, intent="vector")
