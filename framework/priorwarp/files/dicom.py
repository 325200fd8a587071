"""A folder of DICOM slices. Only their voxels and their geometry are kept, so no other tag reaches a result."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from priorwarp.errors import InputError
from priorwarp.files import itk
from priorwarp.files.images import is_dicom, reading
from priorwarp.files.series import Series
from priorwarp.geometry.image import Image
from priorwarp.warning import warn

_TOLERANCE = 0.05
"""How far a slice may lie from its place in an even stack, as a share of the step. Positions are rounded as text."""
_LISTED = 6


def _files(folder: Path) -> list[Path]:
    """Those of the folder's only series."""
    finder, shown = sitk.ImageSeriesReader, sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        ids = finder.GetGDCMSeriesIDs(str(folder))
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    if not ids:
        hint = " Name the subfolder that holds the slices." * any(path.is_dir() for path in visible)
        raise InputError(f"{folder}: expected an image file or a DICOM series, found a folder with no series.{hint}")
    found = [list(map(Path, finder.GetGDCMSeriesFileNames(str(folder), each))) for each in ids[:_LISTED]]
    if len(ids) > 1:
        listed = "; ".join(f"{len(files)} files, with {files[0].name}" for files in found)
        raise InputError(
            f"{folder} holds {len(ids)} DICOM series ({listed}). Put the one to use in a folder by itself."
        )
    used = {path.name for path in found[0]}
    # A warning is kept in the run folder, and a file's name may be a patient's.
    if others := sum(path.name not in used and is_dicom(path) for path in visible):
        warn(f"{folder}: {others} DICOM file(s) hold no readable slice, and are left out.")
    return found[0]


def _step(folder: Path, files: list[Path], origins: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """From each slice to the next. All three are in the order of the heights."""
    gaps, step = np.diff(heights), (origins[-1] - origins[0]) / (len(files) - 1)
    if (repeats := gaps <= 1e-3 * gaps.max()).any():
        first, second = files[repeats.argmax() :][:2]
        raise InputError(
            f"{folder}: {first.name} and {second.name} lie at the same position. The series has several volumes "
            "(times, echoes or directions), or a file is there twice. Convert it to NIfTI, as with dcm2niix."
        )
    strays = np.linalg.norm(origins - origins[0] - np.outer(range(len(files)), step), axis=1)
    if strays.max() <= _TOLERANCE * gaps.mean():
        return step
    counts = gaps / gaps.min()
    where = f"between {files[gaps.argmax()].name} and {files[gaps.argmax() + 1].name}"
    if np.allclose(counts, counts.round(), rtol=_TOLERANCE) and (missing := int((counts.round() - 1).sum())):
        problem = f"{missing} of {missing + len(files)} slices are missing. The widest gap is {where}"
    elif np.ptp(gaps) > _TOLERANCE * gaps.mean():
        problem = f"the slices are unevenly spaced, from {gaps.min():.3g} mm to {gaps.max():.3g} mm {where}"
    else:
        problem = f"the slices do not form an even stack: {files[strays.argmax()].name} is {strays.max():.3g} mm off"
    raise InputError(f"{folder}: {problem}. Export the series again, or resample it to even slices.")


def read(folder: Path, check_shape: Callable[[tuple[int, ...]], None]) -> Image | Series:
    """Each slice has its own rescaling and position. ITK's series reader would spread uneven slices evenly."""
    files, slices = _files(folder), []
    for path in files:
        with reading(path, "a DICOM slice"):
            slices.append(itk.read(path, check_shape, "GDCMImageIO"))
        if len(files) == 1:
            return replace(slices[0], name=str(folder))
        first, last = slices[0], slices[-1]
        if last is first:
            check_shape((*first.data.shape[:2], len(files)))
        if last.data.shape[2:] != (1,):
            raise InputError(f"{path} holds a whole volume, and is not alone in its folder. Name that file.")
        if last.data.shape != first.data.shape or not np.allclose(last.affine[:, :2], first.affine[:, :2], atol=1e-3):
            raise InputError(
                f"{folder}: {files[0].name} and {path.name} differ in size, spacing or orientation. "
                "If one is a localiser, move it away."
            )
    affine, origins = slices[0].affine.copy(), np.array([each.affine[:3, 3] for each in slices])
    normal = np.cross(*affine[:3, :2].T)
    normal /= np.linalg.norm(normal)
    order = np.argsort(heights := origins @ normal, kind="stable")
    step = _step(folder, [files[n] for n in order], origins[order], heights[order])
    if (tilt := np.linalg.norm(np.cross(normal, step)) / np.linalg.norm(step)) < 2e-3:
        step = normal * (normal @ step)
    else:
        warn(
            f"{folder}: the gantry is tilted by {np.degrees(np.arcsin(tilt)):.1f}°, so the grid is sheared. Results "
            "are right, but ITK-based tools ignore the tilt, and cannot read results on this grid."
        )
    affine[:3, 2], affine[:3, 3] = step, origins[order[0]]
    return Image(np.concatenate([slices[n].data.T for n in order]).T, affine, str(folder))
