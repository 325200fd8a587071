"""MetaImage, NRRD, DICOM files and pictures, through SimpleITK."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from priorwarp.errors import InputError
from priorwarp.files.colour import LUMINANCE
from priorwarp.files.frames import FLIP
from priorwarp.files.series import Series, image_or_series
from priorwarp.geometry.image import Image
from priorwarp.warning import warn

_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def from_itk(image: sitk.Image, name: str, is_picture: bool = False) -> Image | Series:
    data, channels = sitk.GetArrayFromImage(image), image.GetNumberOfComponentsPerPixel()
    if channels > 4 and image.GetDimension() == 3:
        # ITK takes the list axis of a NRRD sequence for a vector.
        return Series(*vectors_of(image), name)
    if channels > 1:
        if channels not in (3, 4) or not (is_picture or data.dtype == np.uint8):
            raise InputError(f"{name}: expected one value a voxel, or a colour, and found {channels}.")
        data = data[..., :3] @ LUMINANCE
    return image_or_series(data.T, _affine(image), name, (image.GetSpacing()[-1], "unknown"))


def _affine(image: sitk.Image) -> np.ndarray:
    stored = image.GetDimension()
    dim, affine = min(stored, 3), np.eye(4)
    affine[:dim, :dim] = (np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing())[:dim, :dim]
    affine[:dim, 3] = image.GetOrigin()[:dim]
    return FLIP @ affine


def _load(path: Path, check_shape: Callable[[tuple[int, ...]], None], kind: str = "") -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_shape(reader.GetSize())
    return reader.Execute()


def read(path: Path, check_shape: Callable[[tuple[int, ...]], None], kind: str = "") -> Image | Series:
    """`kind` names ITK's reader, which otherwise follows from the file."""
    image, is_picture = _load(path, check_shape, kind), path.suffix.lower() in _PICTURES
    if is_picture and (size := image.GetSpacing()[0]) != 1:
        warn(
            f"{path}: its resolution of {25.4 / size:.4g} dpi makes a pixel {size:.3g} mm, as in ITK and ANTs. "
            "If that is only a setting for print, give both pictures the same one."
        )
    return from_itk(image, str(path), is_picture)


def read_vectors(path: Path, check_shape: Callable[[tuple[int, ...]], None]) -> tuple[np.ndarray, np.ndarray]:
    return vectors_of(_load(path, check_shape))


def vectors_of(image: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """The voxels, shaped (*shape, components), and the affine."""
    data = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    return np.moveaxis(data.T, 0, -1), _affine(image)


def write(path: Path, data: np.ndarray, affine: np.ndarray) -> None:
    image, dim, lps = sitk.GetImageFromArray(data.T, isVector=False), data.ndim, FLIP @ affine
    spacing = np.linalg.norm(lps[:dim, :dim], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:dim, :dim] / spacing).ravel().tolist())
    image.SetOrigin(lps[:dim, 3].tolist())
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(str(error).strip().splitlines()[-1].removeprefix("Reason: ")) from error
    # The NRRD writer misses a failure of its last write. A whole gzip stream ends with its data's size.
    is_nrrd = path.suffix.lower() == ".nrrd"
    if is_nrrd and np.fromfile(path, "<u4", offset=path.stat().st_size - 4)[0] != data.nbytes % 2**32:
        raise OSError("its end is missing, and the disk may be full")
