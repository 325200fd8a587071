"""Mesh files. They are LPS unless marked SPACE=RAS, as Slicer takes them. GIFTI is always RAS."""

import importlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import InputError, OutputError, expected_one_of
from priorwarp.files import ply, xyz
from priorwarp.files.frames import FLIP
from priorwarp.files.staging import staged_file
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.mesh import Mesh

_CELL_SIZES = {
    ".stl": (3,),
    ".ply": (0, 3),
    ".obj": (0, 2, 3),
    ".vtk": (0, 2, 3, 4),
    ".vtp": (0, 2, 3),
    ".gii": (3,),
    ".xyz": (0,),
}
SUFFIXES = tuple(_CELL_SIZES)
_WITH_VALUES = (".vtp", ".vtk", ".ply")
_VTK = {
    ".stl": ("Geometry", "STL"),
    ".obj": ("Geometry", "OBJ"),
    ".vtk": ("Legacy", "DataSet"),
    ".vtp": ("XML", "XMLPolyData"),
}
"""VTK's module, and the stem of its classes' names."""
_MARKER = "SPACE=LPS"


def _create(suffix: str, role: str) -> Any:
    module, stem = _VTK[suffix]
    return getattr(importlib.import_module(f"vtkmodules.vtkIO{module}"), f"vtk{stem}{role}")()


def _load(path: Path, suffix: str) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Points, cells, and the frame if the data names one."""
    if suffix == ".ply":
        return *ply.parse(path.read_bytes()), None
    if suffix == ".xyz":
        return xyz.parse(path.read_bytes()), np.zeros((0, 0), int), None
    if suffix == ".gii":
        from priorwarp.files import gifti

        return *gifti.read(path), None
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


def read_mesh(path: str | os.PathLike[str], frame: str | None = None) -> Mesh:
    """Read STL, PLY, OBJ, legacy VTK, VTP, GIFTI or XYZ. A file without cells is a point cloud.

    `frame`, "lps" or "ras", is for a file that names none, which is otherwise LPS.
    An STL's equal vertices are merged in first-seen order, as in Scalismo.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: expected a mesh's name to end in one of {', '.join(SUFFIXES)}.")
    if frame not in (None, "lps", "ras"):
        raise InputError(f"{path}: a mesh's frame: {expected_one_of(frame, ['lps', 'ras'])}")
    try:
        with path.open("rb") as file:
            marker = re.search(rb"SPACE=(RAS|LPS)", file.read(4096))
        points, cells, named = _load(path, suffix)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(
            f"{path}: cannot be read as a mesh. It may be damaged, or of another kind. ({error})"
        ) from None
    named = "RAS" if suffix == ".gii" else marker[1].decode() if marker else named
    if frame and named and frame != named.lower():
        raise InputError(f"{path} says that it is {named}, and the frame given is {frame}. Leave the frame out.")
    is_ras = (frame or named or "").lower() == "ras"
    return Mesh(points if is_ras else points * FLIP.diagonal()[:3], cells, str(path))


def check_mesh_name(path: Path, mesh: Mesh, with_values: bool = False) -> None:
    """Refuse a format that cannot hold the mesh's cells, or numbers for its vertices."""
    suitable = [
        name for name in (_WITH_VALUES if with_values else SUFFIXES) if mesh.cells.shape[1] in _CELL_SIZES[name]
    ]
    if path.suffix.lower() not in suitable:
        held = (mesh.cell_name if mesh.cells.size else "bare points") + " with a value at each vertex" * with_values
        raise OutputError(f"{path}: for {held}, expected the name to end in one of {', '.join(suitable)}.")


def _column(name: str, given: ArrayLike, count: int, path: Path) -> np.ndarray:
    if not isinstance(name, str) or not re.fullmatch(r"(?![xyz]$)[\w.-]+", name, re.ASCII):
        raise OutputError(
            f"{path}: expected values to be named by one ASCII word other than x, y or z; found {name!r}."
        )
    numbers = np.asarray(given)
    if numbers.shape != (count,) or numbers.dtype.kind not in "biuf":
        raise OutputError(
            f"{path}: expected '{name}' to hold a number for each of {count} vertices, "
            f"found shape {numbers.shape} of {numbers.dtype}."
        )
    return numbers.astype(np.float32)


def _write_by_vtk(points: np.ndarray, cells: np.ndarray, values: dict[str, np.ndarray], path: Path) -> None:
    from priorwarp.files import polydata

    suffix = path.suffix.lower()
    data, writer = polydata.from_arrays(points, cells, values), _create(suffix, "Writer")
    if suffix in (".stl", ".vtk"):
        writer.SetHeader(_MARKER)
        writer.SetFileTypeToBinary()
    if suffix == ".vtk":
        # Scalismo and statismo are built on releases of VTK that cannot read version 5.
        writer.SetFileVersion(42)
    if suffix == ".vtp":
        polydata.mark(data, "LPS")
        writer.SetCompressionLevel(1)
    with polydata.messages() as complaint:
        writer.SetInputData(data)
        writer.SetFileName(str(path))
        writer.Write()
        if complaint():
            raise OSError(complaint())
    if suffix == ".obj":
        path.write_bytes(f"# {_MARKER}\n".encode() + path.read_bytes())


def write_mesh(
    mesh: Mesh, path: str | os.PathLike[str], *, values: Mapping[str, ArrayLike] | None = None, overwrite: bool = False
) -> None:
    """In the format of the path's suffix: GIFTI in RAS, and the rest in LPS and marked so.

    All but STL keep the order of the vertices. `values` are named arrays (n,), stored as float32 in .vtp, .vtk or .ply.
    Viewers colour by the first.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    columns = {name: _column(name, given, len(mesh.points), path) for name, given in (values or {}).items()}
    check_mesh_name(path, mesh, bool(columns))
    lps = transformed(FLIP, mesh.points) + 0.0
    with staged_file(path, overwrite) as staged:
        if suffix == ".gii":
            from priorwarp.files import gifti

            staged.write_bytes(gifti.encoded(mesh.points, mesh.cells))
        elif suffix == ".ply":
            staged.write_bytes(ply.encoded(lps, mesh.cells, columns, _MARKER))
        elif suffix == ".xyz":
            staged.write_bytes(xyz.encoded(lps, _MARKER))
        else:
            _write_by_vtk(lps, mesh.cells, columns, staged)
