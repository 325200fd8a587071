"""Mesh files. They are LPS unless marked SPACE=RAS, as Slicer takes them."""

import importlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError, OutputError
from priorwarp.files import ply
from priorwarp.files.frames import FLIP
from priorwarp.files.staging import staged_file
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.mesh import Mesh

_FORMATS = {
    ".stl": ("Geometry", "STL", (3,)),
    ".ply": ("PLY", "PLY", (0, 3)),
    ".obj": ("Geometry", "OBJ", (0, 2, 3)),
    ".vtk": ("Legacy", "DataSet", (0, 2, 3, 4)),
    ".vtp": ("XML", "XMLPolyData", (0, 2, 3)),
}
"""VTK's module, the stem of its classes' names, and the sizes of the cells that the format can hold."""
SUFFIXES = tuple(_FORMATS)
_MARKER = "SPACE=LPS"


def _create(suffix: str, role: str) -> Any:
    module, stem, _ = _FORMATS[suffix]
    return getattr(importlib.import_module(f"vtkmodules.vtkIO{module}"), f"vtk{stem}{role}")()


def _load(path: Path, suffix: str) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Points, cells, and the frame if the data names one."""
    if suffix == ".ply":
        return *ply.parse(path.read_bytes()), None
    from priorwarp.files import polydata

    reader = _create(suffix, "Reader")
    with tempfile.TemporaryDirectory() as scratch, polydata.messages() as complaint:
        if suffix == ".obj":
            # For the sake of textures and normals, the reader would split vertices and so renumber them.
            lines = re.findall(rb"^[ \t]*([vfl][ \t].*)", re.sub(rb"\\\r?\n", b" ", path.read_bytes()), re.MULTILINE)
            path = Path(scratch, "bare.obj")
            path.write_bytes(re.sub(rb"/\S*", b"", b"\n".join(lines)) + b"\n")
        reader.SetFileName(str(path))
        reader.Update()
        if complaint():
            raise ValueError(complaint())
    return *polydata.to_arrays(reader.GetOutput()), polydata.marked_frame(reader.GetOutput())


def read_mesh(path: str | os.PathLike[str]) -> Mesh:
    """Read STL, PLY, OBJ, legacy VTK or VTP. An STL's equal vertices are merged in first-seen order, as in Scalismo."""
    path, suffix = Path(path), Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: expected a mesh's name to end in one of {', '.join(SUFFIXES)}.")
    try:
        with path.open("rb") as file:
            marker = re.search(rb"SPACE=(RAS|LPS)", file.read(4096))
        points, cells, frame = _load(path, suffix)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(
            f"{path}: cannot be read as a mesh. It may be damaged, or of another kind. ({error})"
        ) from None
    is_ras = (marker[1].decode() if marker else frame) == "RAS"
    return Mesh(points if is_ras else points * FLIP.diagonal()[:3], cells, str(path))


def write_mesh(mesh: Mesh, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """In LPS and marked so, in the format of the path's suffix. All but STL keep the order of the vertices."""
    from priorwarp.files import polydata

    path, suffix = Path(path), Path(path).suffix.lower()
    suitable = [name for name, (*_, sizes) in _FORMATS.items() if mesh.cells.shape[1] in sizes]
    if suffix not in suitable:
        held = mesh.cell_name if mesh.cells.size else "bare points"
        raise OutputError(f"{path}: for {held}, expected the name to end in one of {', '.join(suitable)}.")
    data = polydata.from_arrays(transformed(FLIP, mesh.points) + 0.0, mesh.cells)
    writer = _create(suffix, "Writer")
    if suffix in (".stl", ".vtk"):
        writer.SetHeader(_MARKER)
        writer.SetFileTypeToBinary()
    if suffix == ".vtk":
        # Scalismo and statismo are built on releases of VTK that cannot read version 5.
        writer.SetFileVersion(42)
    if suffix == ".ply":
        writer.AddComment(_MARKER)
    if suffix == ".vtp":
        polydata.mark(data, "LPS")
    with staged_file(path, overwrite) as staged, polydata.messages() as complaint:
        writer.SetInputData(data)
        writer.SetFileName(str(staged))
        writer.Write()
        if complaint():
            raise OSError(complaint())
        if suffix == ".obj":
            staged.write_bytes(f"# {_MARKER}\n".encode() + staged.read_bytes())
