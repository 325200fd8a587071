"""NIfTI through nibabel, with the geometry that ITK would read from the same header."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from priorwarp.errors import InputError
from priorwarp.files.colour import LUMINANCE
from priorwarp.files.frames import FLIP
from priorwarp.files.series import Series, image_or_series
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image
from priorwarp.warning import warn

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_TIME_UNITS = {8: "sec", 16: "msec", 24: "usec", 32: "hz", 40: "ppm", 48: "rads"}


def _is_sheared(affine: np.ndarray) -> bool:
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    directions = affine[:3, :3] / np.where(lengths > 0, lengths, 1)
    return bool(np.abs(directions @ directions.T - np.eye(3)).max() > 1e-4)


def header_affine(header: Any, name: str, prefer: str) -> np.ndarray:
    (qform, _), (sform, code) = header.get_qform(coded=True), header.get_sform(coded=True)
    to_mm = np.diag([*[_MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)] * 3, 1.0])
    if qform is None and sform is None:
        warn(f"{name}: the header gives no orientation. As in ITK, the origin is 0 and the axes are LPS.")
        return to_mm @ FLIP @ np.diag([*(float(step) or 1.0 for step in header["pixdim"][1:4]), 1.0])
    if qform is None or sform is None:
        return to_mm @ (sform if qform is None else qform)
    forms = {"qform": to_mm @ qform, "sform": to_mm @ sform}
    used = prefer if prefer in forms else "sform" if code == 1 and not _is_sheared(sform) else "qform"
    corners = Grid((*header.get_data_shape(), 1, 1)[:3], np.eye(4)).corners().points()
    gap = np.linalg.norm(
        np.subtract(*(Grid((1, 1, 1), form).to_world(corners) for form in forms.values())), axis=-1
    ).max()
    if gap > 0.1 * np.linalg.norm(forms[used][:3, :3], axis=0).min():
        how = "as asked" if prefer in forms else "as in ITK; set `header` to qform or sform to choose"
        warn(f"{name}: the qform and the sform are up to {gap:.3g} mm apart. The {used} is used, {how}.")
    return forms[used]


def from_nibabel(image: Any, name: str, prefer: str) -> Image | Series:
    """`prefer` is "itk", "qform" or "sform". Formats other than NIfTI have only one affine."""
    interval = Series.interval
    if isinstance(image.header, nibabel.Nifti1Header):
        affine = header_affine(image.header, name, prefer)
        interval = float(image.header["pixdim"][4]), _TIME_UNITS.get(int(image.header["xyzt_units"]) & 56, "unknown")
    elif image.affine is None:
        raise InputError(f"{name}: the image has no affine.")
    else:
        affine = image.affine
        if isinstance(image, nibabel.MGHImage) and image.header["tr"] > 0:
            interval = float(image.header["tr"]), "msec"
    data = np.asarray(image.dataobj)
    if data.dtype.names:
        data = np.sum([share * data[colour] for colour, share in zip("RGB", LUMINANCE, strict=True)], axis=0)
    return image_or_series(data, affine, name, interval)


def _to_nibabel(data: np.ndarray, affine: np.ndarray, intent: str = "none") -> Any:
    image = nibabel.Nifti1Image(data, affine, dtype=data.dtype)
    image.header.set_qform(affine, code=1)
    # Readers that find both forms shun a sheared sform, and the qform cannot hold a shear.
    image.header["qform_code"] = 0 if _is_sheared(affine) else 1
    image.header.set_sform(affine, code=1)
    image.header.set_xyzt_units("mm")
    image.header.set_intent(intent)
    return image


def _created(path: Path) -> Any:
    # ISA-L compresses several times faster than zlib, which would take a quarter of a whole run.
    return igzip.GzipFile(path, "wb", compresslevel=1, mtime=0) if path.suffix.lower() == ".gz" else path.open("wb")


def write(path: Path, data: np.ndarray, affine: np.ndarray, intent: str = "none") -> None:
    with _created(path) as file:
        _to_nibabel(data, affine, intent).to_stream(file)


def write_series(path: Path, series: Series) -> None:
    image = _to_nibabel(
        series.data.astype(np.uint8) if series.data.dtype == bool else series.data, series.space.full_affine
    )
    image.header["pixdim"][4] = series.interval[0]
    image.header.set_xyzt_units("mm", series.interval[1])
    with _created(path) as file:
        image.to_stream(file)


def write_channels(
    path: Path,
    channels: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    affine: np.ndarray,
    slope: float,
) -> None:
    """A 4-D image that is never whole in memory. Readers multiply its values by `slope`."""
    header = _to_nibabel(np.broadcast_to(np.zeros((), dtype), shape), affine).header
    header.set_slope_inter(slope, 0)
    with _created(path) as file:
        header.write_to(file)
        for channel in channels:
            file.write(channel.tobytes("F"))
