"""GIFTI surfaces, which are RAS."""

import zlib
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.gifti import GiftiCoordSystem, GiftiDataArray, GiftiImage

from priorwarp.warning import warn

_UNKNOWN, _SCANNER = 0, 1
_TKREGISTER = np.array([[-1, 0, 0], [0, 0, -1], [0, 1, 0]])
"""The directions of a volume's three axes, as rows, in the frame of FreeSurfer's surfaces."""


def _in_scanner(vertices: Any, path: Path) -> np.ndarray:
    """FreeSurfer's surfaces are centred on their volume, whose place in the scanner is in the metadata."""
    points, notes = vertices.data.astype(float), vertices.meta
    if "VolGeomC_R" not in notes or vertices.coordsys.dataspace != _UNKNOWN:
        return points
    centre = np.array([float(notes[f"VolGeomC_{end}"]) for end in "RAS"])
    axes = _TKREGISTER
    if "VolGeomX_R" in notes:
        axes = np.array([[float(notes[f"VolGeom{axis}_{end}"]) for end in "RAS"] for axis in "XYZ"])
    if centre.any() or not np.allclose(axes, _TKREGISTER):
        warn(
            f"{path}: moved from FreeSurfer's surface frame to the scanner's, by {np.linalg.norm(centre):.3g} mm at "
            "its origin. If it was in the scanner's already, set its DataSpace to NIFTI_XFORM_SCANNER_ANAT."
        )
    return points @ _TKREGISTER.T @ axes + centre


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Points and triangles. A malformed file raises ValueError or LookupError."""
    try:
        image = GiftiImage.from_filename(path)
        vertices, triangles = (image.get_arrays_from_intent(intent) for intent in ("pointset", "triangle"))
    except (ExpatError, ImageFileError, zlib.error, AttributeError) as error:
        raise ValueError(error) from error
    if len(vertices) != 1 or np.shape(vertices[0].data)[1:] != (3,):
        raise ValueError("expected one array of vertices; a .func, .shape or .label.gii has none")
    return _in_scanner(vertices[0], path), triangles[0].data if triangles else np.zeros((0, 0), int)


def encoded(points: np.ndarray, triangles: np.ndarray) -> bytes:
    frame = GiftiCoordSystem(_SCANNER, _SCANNER)
    arrays = [GiftiDataArray(points.astype(np.float32), "pointset", coordsys=frame)]
    arrays.append(GiftiDataArray(triangles.astype(np.int32), "triangle"))
    arrays[1].coordsys = None  # The standard allows one only for vertices.
    return GiftiImage(darrays=arrays).to_bytes()
