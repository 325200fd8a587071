"""MetaImage, NRRD and pictures, through SimpleITK."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from priorwarp.errors import InputError
from priorwarp.files.colour import LUMINANCE
from priorwarp.files.frames import FLIP
from priorwarp.geometry.image import Image

_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def from_itk(image: sitk.Image, name: str, is_picture: bool = False) -> Image:
    data, channels = sitk.GetArrayFromImage(image), image.GetNumberOfComponentsPerPixel()
    if channels > 1:
        if channels not in (3, 4) or not (is_picture or data.dtype == np.uint8):
            raise InputError(f"{name}: expected one value a voxel, or a colour, and found {channels}.")
        data = data[..., :3] @ LUMINANCE
    return Image(data.T, _affine(image), name)


def _affine(image: sitk.Image) -> np.ndarray:
    stored = image.GetDimension()
    dim, affine = min(stored, 3), np.eye(4)
    affine[:dim, :dim] = (np.reshape(image.GetDirection(), (stored, stored)) * image.GetSpacing())[:dim, :dim]
    affine[:dim, 3] = image.GetOrigin()[:dim]
    return FLIP @ affine


def _load(path: Path, check_shape: Callable[[tuple[int, ...]], None]) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_shape(reader.GetSize())
    return reader.Execute()


def read(path: Path, check_shape: Callable[[tuple[int, ...]], None]) -> Image:
    return from_itk(_load(path, check_shape), str(path), path.suffix.lower() in _PICTURES)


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
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
