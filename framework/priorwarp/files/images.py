"""Images from whatever users have, and back to files."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError, OutputError, PriorwarpError, expected_one_of
from priorwarp.files.series import Series, image_or_series
from priorwarp.files.staging import staged_file
from priorwarp.geometry.image import Image
from priorwarp.memory import require_memory

NIBABEL_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".img", ".img.gz", ".mgh", ".mgz")
WRITTEN_SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd")
HEADERS = ("itk", "qform", "sform")
MAX_SIDE = 8192

trusted_header: ContextVar[str] = ContextVar("trusted_header", default="itk")
"""A running experiment's `header`, so that the files which its components read lie where its images do."""


def check_shape(shape: tuple[int, ...], name: str, bytes_per_voxel: int) -> None:
    if max(shape[:3]) > MAX_SIDE:
        raise InputError(f"{name}: its shape is {shape}, and the limit is {MAX_SIDE} voxels along an axis.")
    needed = math.prod(map(int, shape[:3])) * max(bytes_per_voxel, 8 * math.prod(map(int, shape[3:])))
    require_memory(needed, f"{name}: an image of shape {shape}", "Crop it or resample it.")


@contextlib.contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turns a missing or damaged file into an error that names it."""
    if not path.is_file():
        raise InputError(f"{path}: {f'expected {what} file, found a folder' if path.is_dir() else 'no such file'}.")
    try:
        yield
    except (PriorwarpError, MemoryError):
        raise
    except Exception as error:
        # The libraries raise many types for a damaged file. ITK's cause follows the place in its own source.
        cause = " ".join(str(error).split("ERROR: ")[-1].split())
        raise InputError(
            f"{path}: cannot be read as {what}. It may be damaged, or of another kind. ({cause})"
        ) from error


def is_dicom(path: Path) -> bool:
    """By its name or its preamble. A disc's index does not count."""
    if not path.is_file() or path.name == "DICOMDIR" or path.name.startswith("."):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM"


def is_dicom_folder(path: Path) -> bool:
    """Whether a folder is one image, and not a collection of them."""
    return path.is_dir() and any(map(is_dicom, path.iterdir()))


def _read(path: Path, header: str, bytes_per_voxel: int) -> Image | Series:
    check = functools.partial(check_shape, name=str(path), bytes_per_voxel=bytes_per_voxel)
    if path.is_dir():
        from priorwarp.files import dicom

        try:
            return dicom.read(path, check)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}.") from error
    if path.suffix.lower() in (".raw", ".zraw"):
        raise InputError(f"{path} holds voxels alone. Name its header, the .mhd or .nhdr file.")
    with reading(path, "an image"):
        if not path.name.lower().endswith(NIBABEL_SUFFIXES):
            from priorwarp.files import itk

            return itk.read(path, check)
        import nibabel

        from priorwarp.files import nifti

        image = nibabel.load(path, mmap=False)
        check(image.shape)
        return nifti.from_nibabel(image, str(path), header)


def read_volumes(
    source: Any, header: str | None = None, *, name: str = "the array", bytes_per_voxel: int = 16
) -> Image | Series:
    """As `read_image`, but a 4-D source gives a `Series`."""
    header = header or trusted_header.get()
    if header not in HEADERS:
        raise InputError(f"header: {expected_one_of(header, HEADERS)}")
    if isinstance(source, Series):
        return source
    if isinstance(source, Image):
        return source if source.name != Image.name else Image(source.data, source.affine, name)
    if isinstance(source, np.ndarray):
        return image_or_series(source, np.eye(4), name)
    if hasattr(source, "dataobj"):
        from priorwarp.files import nifti

        return nifti.from_nibabel(source, source.get_filename() or name, header)
    if hasattr(source, "GetDirection"):
        from priorwarp.files import itk

        return itk.from_itk(source, name)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected an image, an array or a path; found a {type(source).__name__}.")
    return _read(Path(source), header, bytes_per_voxel)


def read_image(source: Any, header: str | None = None, *, name: str = "the array", bytes_per_voxel: int = 16) -> Image:
    """From a file, a DICOM folder, an `Image`, a nibabel or SimpleITK image, or an array (1 mm voxels along RAS).

    Colour becomes grey. Where a NIfTI header's two forms disagree, `header` chooses: "itk", "qform" or "sform". The
    default is the running experiment's, or "itk". A file is refused from its header alone if the job, at
    `bytes_per_voxel`, would not fit in memory. `name` stands in messages for a non-file.
    """
    found = read_volumes(source, header, name=name, bytes_per_voxel=bytes_per_voxel)
    if isinstance(found, Series):
        raise InputError(
            f"{found.name}: expected one 2-D or 3-D image, found shape {found.data.shape}. Pick one volume, as with "
            "`priorwarp.read_volumes(path)[0]`. `apply` then carries the whole series."
        )
    return found


def check_series_name(path: Path) -> None:
    if not path.name.endswith((".nii", ".nii.gz")):
        raise OutputError(f"{path}: several volumes are written as 4-D NIfTI. End the name in .nii.gz or .nii.")


def check_image_name(path: Path) -> None:
    if not path.name.endswith(WRITTEN_SUFFIXES):
        raise OutputError(f"{path}: expected an image's name to end in one of {', '.join(WRITTEN_SUFFIXES)}.")


def write_image(image: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """As NIfTI, MetaImage or NRRD, by the path's suffix, or a series as NIfTI. It appears whole or not at all."""
    image, path = read_volumes(image), Path(path)
    if isinstance(image, Series):
        from priorwarp.files import nifti

        check_series_name(path)
        with staged_file(path, overwrite) as staged:
            return nifti.write_series(staged, image)
    check_image_name(path)
    data = image.data.astype(np.uint8) if image.data.dtype == bool else image.data
    with staged_file(path, overwrite) as staged:
        if path.name.endswith(NIBABEL_SUFFIXES):
            from priorwarp.files import nifti

            nifti.write(staged, data, image.space.full_affine)
        else:
            from priorwarp.files import itk

            # Two axes can hold neither a tilt nor a height.
            is_flat = image.space.is_flat_xy and not image.affine[2, 3]
            itk.write(staged, data if is_flat else data.reshape(image.space.shape3), image.space.full_affine)
